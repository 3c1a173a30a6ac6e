#include "stacks/request.h"

#include <cstring>
#include <map>
#include <set>
#include <stdexcept>

#include "base/bytes.h"

namespace tracegpu {
namespace {

// Each of these names the members of a type once, for both directions.
void members(auto& io, std::same_as<MemoryCopy> auto& it) { io(it.start, it.bytes); }
void members(auto& io, std::same_as<RawText> auto& it) { io(it.bytes, it.width); }
void members(auto& io, std::same_as<RawPythonFrame> auto& it) {
  io(it.address, it.is_shim, it.is_entry, it.instruction, it.first_line, it.name, it.file, it.table, it.whole_table);
}
void members(auto& io, std::same_as<RawPythonStack> auto& it) {
  io(it.minor, it.state, it.c_frame, it.previous_c_frame, it.why_short, it.frames);
}
void members(auto& io, std::same_as<RawStack> auto& it) {
  io(it.registers, it.memory, it.why_short, it.python, it.is_gpu_dump);
}
void members(auto& io, std::same_as<CodeFile> auto& it) {
  io(it.path, it.build_id, it.device, it.identity.first, it.identity.second, it.stamp, it.as_mapped, it.mapped_ns,
     it.why_missing);
}
void members(auto& io, std::same_as<User> auto& it) { io(it.uid, it.gid, it.groups); }

struct Packer {
  void operator()(const auto&... values) { (put(values), ...); }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      put(value.size());
      bytes += value;
    } else if constexpr (requires { value.size(); }) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      bytes += as_bytes(&value, sizeof(value));
    } else {
      members(*this, const_cast<T&>(value));
    }
  }

  std::string bytes;
};

struct Unpacker {
  void operator()(auto&... values) { (fill(values), ...); }

  template <class T>
  T next() {
    T value{};
    fill(value);
    return value;
  }

  template <class T>
  void fill(T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      value = take(next<std::size_t>());
    } else if constexpr (requires { value.size(); }) {
      for (auto count = next<std::size_t>(); count > 0; count--) fill(value.emplace_back());
    } else if constexpr (requires { value.has_value(); }) {
      if (next<bool>()) fill(value.emplace());
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(&value, take(sizeof(value)).data(), sizeof(value));
    } else {
      members(*this, value);
    }
  }

  std::string_view take(std::size_t size) {
    if (size > rest.size()) throw std::runtime_error("the unwinder's request is cut short");
    const std::string_view taken = rest.substr(0, size);
    rest.remove_prefix(size);
    return taken;
  }

  std::string_view rest;
};

// The numbers of files and of maps count from 1, and 0 stands for none.
std::map<const CodeMap*, std::size_t> number_maps(std::span<const StackRef> stacks) {
  std::map<const CodeMap*, std::size_t> numbers;
  for (const StackRef& stack : stacks) {
    if (stack.raw->code) numbers[stack.raw->code.get()] = 0;
  }
  std::size_t count = 0;
  for (auto& [map, number] : numbers) number = ++count;
  return numbers;
}

}  // namespace

UnwindRequest request_for(std::span<const StackRef> stacks, const User& user) {
  std::set<std::shared_ptr<CodeFile>> files;
  for (const auto& [map, number] : number_maps(stacks)) {
    for (const auto& [start, range] : *map) {
      if (range.file) files.insert(range.file);
    }
  }
  UnwindRequest request{user, {stacks.begin(), stacks.end()}, {files.begin(), files.end()}};
  request.avoided.resize(files.size());
  for (const auto& file : files) {
    request.holds.push_back(file->descriptor());
    // A parser never runs as root.
    if (file->reader && file->reader->uid != 0) request.reader = file->reader;
  }
  return request;
}

std::string pack(const UnwindRequest& request) {
  Packer out;
  out(request.user, request.avoided, request.reader != nullptr);
  if (const auto& reader = request.reader)
    out(reader->uid, reader->gid, reader->groups, reader->user_namespace ? reader->user_namespace->get() : -1);
  std::map<const CodeFile*, std::size_t> files;
  for (std::size_t i = 0; i < request.files.size(); i++) {
    const CodeFile& file = *request.files[i];
    out(file, file.loaded_build_id(), request.holds[i] ? request.holds[i]->get() : -1);
    files[&file] = i + 1;
  }
  const auto maps = number_maps(request.stacks);
  out(maps.size());
  for (const auto& [map, number] : maps) {
    out(map->size());
    for (const auto& [start, range] : *map)
      out(start, range.end, range.offset, range.unloaded, files[range.file.get()]);
  }
  out(request.stacks.size());
  for (const StackRef& stack : request.stacks)
    out(stack.id, *stack.raw, stack.raw->code ? maps.at(stack.raw->code.get()) : std::size_t{0});
  return std::move(out.bytes);
}

UnwindRequest unpack(std::string_view bytes) {
  Unpacker in{bytes};
  UnwindRequest request;
  in(request.user, request.avoided);
  if (in.next<bool>()) {
    FileReader reader;
    in(reader.uid, reader.gid, reader.groups);
    if (const int space = in.next<int>(); space >= 0) reader.user_namespace = std::make_shared<Fd>(space);
    request.reader = std::make_shared<const FileReader>(std::move(reader));
  }
  while (request.files.size() < request.avoided.size()) {
    CodeFile& file = *request.files.emplace_back(std::make_shared<CodeFile>());
    in(file);
    file.set_loaded_build_id(in.next<std::string>());
    const int fd = in.next<int>();
    file.set_descriptor(request.holds.emplace_back(fd >= 0 ? std::make_shared<Fd>(fd) : nullptr));
  }
  std::vector<std::shared_ptr<CodeMap>> maps(1);
  for (auto count = in.next<std::size_t>(); count > 0; count--) {
    CodeMap& map = *maps.emplace_back(std::make_shared<CodeMap>());
    for (auto ranges = in.next<std::size_t>(); ranges > 0; ranges--) {
      CodeRange& range = map[in.next<Address>()];
      in(range.end, range.offset, range.unloaded);
      if (const auto file = in.next<std::size_t>(); file > 0) range.file = request.files.at(file - 1);
    }
  }
  for (auto count = in.next<std::size_t>(); count > 0; count--) {
    const auto id = in.next<StackId>();
    auto raw = std::make_shared<RawStack>(in.next<RawStack>());
    raw->code = maps.at(in.next<std::size_t>());
    request.stacks.push_back({id, std::move(raw)});
  }
  return request;
}

}  // namespace tracegpu
