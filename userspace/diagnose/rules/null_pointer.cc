// The address is null, or a small offset from it. This is a symptom: it does not say why.
#include "diagnose/rule_list.h"

namespace tracegpu::rules {

namespace {

// An array whose allocation failed is null, and a large index into it lands far from null.
Verdict null_array(const Case& it) {
  if (!it.address || !it.origin || it.origin->pointer != Address{} || !it.origin->index ||
      it.origin->access.scale == 1 || it.site.mapping)
    return std::nullopt;
  return Finding{.id = "null-pointer",
                 .confidence = Confidence::likely,
                 .summary = "it indexed an array whose pointer was null",
                 .evidence = {fmt::format("It {}, which is element {} from null.", it.access(), *it.origin->index)},
                 .advice = "find what left the pointer null, such as an allocation that failed and was not checked.",
                 .symptom = true};
}

}  // namespace

Verdict null_pointer(const Case& it) {
  if (!it.near_null()) return null_array(it);
  // With the stack pointer itself down there, any push or call faults.
  if (const Address sp = it.fault->snapshot.sp; sp != Address{} && number(sp) < 0x10000) return std::nullopt;
  const auto offset = static_cast<std::int64_t>(number(*it.address));
  const bool called = it.fault->access == "fetch";
  // Farther out, it may as well be a small integer that was taken for a pointer.
  const bool near = called ? offset == 0 : number(*it.address) < nearest_to_null;
  const Frame* site = it.frames.empty() ? nullptr : site_of(it.threads[0]);
  if (called && it.frames.size() > 1) site = &it.frames[1];
  return Finding{
      .id = "null-pointer",
      .confidence = near ? Confidence::observed : Confidence::likely,
      .summary = called ? fmt::format("it called a {} function pointer", offset == 0 ? "null" : "near-null")
                 : near ? "it followed a null pointer"
                        : "it seems to have followed a null pointer",
      .evidence = {fmt::format(
          "It {}{}{}.", it.access(),
          offset != 0 && !called ? fmt::format(", which is {} from null", count_of(offset, "byte")) : "",
          site != nullptr ? (called ? ", from " : ", under ") + describe(*site) : "")},
      .advice =
          "find what left the pointer null: a failed call that went unchecked, or an object that was freed or never "
          "set up.",
      .symptom = true};
}

}  // namespace tracegpu::rules
