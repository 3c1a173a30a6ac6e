// How plain values and structs become JSON. A field that holds its default is left out, and a missing one takes its
// default, so a new field needs no new format version.
#pragma once

#include <simdjson.h>

#include <charconv>
#include <deque>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "recording/codec.h"

namespace tracegpu::schema {

using Json = nlohmann::json;
// Lines are read with simdjson, which is several times faster. A value of the wrong type throws its simdjson_error.
using Parsed = simdjson::dom::element;

// These are specialized in shapes/, for each struct and for each enum that is saved by name.
template <class T>
struct Fields;
template <class T>
struct Names;

// Each argument is `field("name", it.member)`.
#define TG_SHAPE(Type, ...)                                 \
  template <>                                               \
  struct Fields<Type> {                                     \
    static void each(auto& it, auto field) { __VA_ARGS__; } \
  }

template <class Enum>
struct Named {
  std::string_view name;
  Enum value;
};

// Each argument is `{"name", enumerator}`.
#define TG_NAMES(Type, ...)                              \
  template <>                                            \
  struct Names<Type> {                                   \
    using enum Type;                                     \
    static constexpr Named<Type> list[] = {__VA_ARGS__}; \
  }

template <class T>
concept Struct = requires {
  sizeof(Fields<T>);
};
template <class T>
concept NamedEnum = requires {
  Names<T>::list;
};

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

// Specialized for a type that is saved as some other type: `Saved`, `save` and `restore`.
template <class T>
struct Proxy;
template <class T>
concept Proxied = requires {
  sizeof(Proxy<T>);
};

template <class T>
bool is_default(const T& value) {
  if constexpr (is_a<T, std::optional> || is_a<T, std::shared_ptr>) {
    return !value;
  } else if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else if constexpr (std::is_same_v<T, StackRef>) {
    return value.id == StackId{};
  } else if constexpr (Struct<T> || Proxied<T> || NamedEnum<T>) {
    return false;
  } else {
    return value == T{};
  }
}

template <class T>
Json save(const T& value) {
  if constexpr (Proxied<T>) {
    return save(Proxy<T>::save(value));
  } else if constexpr (Struct<T>) {
    Json object = Json::object();
    Fields<T>::each(value, [&](const char* name, const auto& field) {
      if (!is_default(field)) object.emplace(name, save(field));
    });
    return object;
  } else if constexpr (std::is_empty_v<T>) {
    return Json::object();
  } else if constexpr (NamedEnum<T>) {
    const auto* found = std::ranges::find(Names<T>::list, value, &Named<T>::value);
    if (found == std::end(Names<T>::list)) throw std::logic_error("an enumerator has no name in the recording format");
    return found->name;
  } else if constexpr (std::is_same_v<T, Address>) {
    return hex(value);  // as a number, jq and JavaScript would round it
  } else if constexpr (std::is_same_v<T, Time>) {
    return value.time_since_epoch().count();
  } else if constexpr (is_a<T, std::optional> || is_a<T, std::shared_ptr>) {
    return save(*value);
  } else if constexpr (is_a<T, std::vector> || is_a<T, std::deque>) {
    Json array = Json::array();
    for (const auto& item : value) array.push_back(save(item));
    return array;
  } else {
    return value;
  }
}

inline std::int64_t integer_of(Parsed json) {
  if (json.is_int64()) return json.get_int64();
  if (json.is_uint64()) return static_cast<std::int64_t>(json.get_uint64().value());
  // jq writes a large integer with an exponent.
  return static_cast<std::int64_t>(std::clamp(json.get_double().value(), -0x1p62, 0x1p62));
}

template <class T>
T restore(Parsed json) {
  if constexpr (Proxied<T>) {
    return Proxy<T>::restore(restore<typename Proxy<T>::Saved>(json));
  } else if constexpr (Struct<T>) {
    T value{};
    for (const simdjson::dom::key_value_pair member : simdjson::dom::object(json)) {
      Fields<T>::each(value, [&]<class Field>(std::string_view name, Field& field) {
        if (name == member.key) field = restore<Field>(member.value);
      });
    }
    return value;
  } else if constexpr (std::is_empty_v<T>) {
    return {};
  } else if constexpr (NamedEnum<T>) {
    const auto* found = std::ranges::find(Names<T>::list, std::string_view(json), &Named<T>::name);
    if (found == std::end(Names<T>::list)) throw UnknownValue("unknown value " + simdjson::minify(json));
    return found->value;
  } else if constexpr (std::is_same_v<T, Address>) {
    const std::string_view text = std::string_view(json);
    std::uint64_t address = 0;
    if (!text.starts_with("0x") || std::from_chars(text.begin() + 2, text.end(), address, 16).ptr != text.end()) {
      throw MalformedLine("bad address " + simdjson::minify(json));
    }
    return Address{address};
  } else if constexpr (std::is_same_v<T, Time>) {
    // Within this range, no difference of two times overflows.
    return Time{Duration{std::clamp<std::int64_t>(integer_of(json), 0, std::int64_t{1} << 62)}};
  } else if constexpr (is_a<T, std::optional>) {
    return restore<typename T::value_type>(json);
  } else if constexpr (is_a<T, std::shared_ptr>) {
    return std::make_shared<typename T::element_type>(restore<std::remove_const_t<typename T::element_type>>(json));
  } else if constexpr (is_a<T, std::vector> || is_a<T, std::deque>) {
    T items;
    for (const Parsed item : simdjson::dom::array(json)) items.push_back(restore<typename T::value_type>(item));
    return items;
  } else if constexpr (std::is_same_v<T, GpuCoordinates>) {
    const simdjson::dom::array items(json);
    return {restore<std::uint32_t>(items.at(0)), restore<std::uint32_t>(items.at(1)),
            restore<std::uint32_t>(items.at(2))};
  } else if constexpr (std::is_same_v<T, std::string>) {
    return T(std::string_view(json));
  } else if constexpr (std::is_same_v<T, bool>) {
    return json.get_bool();
  } else {
    static_assert(std::is_integral_v<T> || std::is_enum_v<T>);
    return static_cast<T>(integer_of(json));
  }
}

}  // namespace tracegpu::schema
