#include "timeline/cuda/codes.h"

#include <fmt/core.h>

#include <algorithm>

namespace tracegpu {
namespace {

using Coded = std::pair<int, std::string_view>;

constexpr Coded result_names[] = {{1, "INVALID_VALUE"},
                                  {2, "OUT_OF_MEMORY"},
                                  {3, "NOT_INITIALIZED"},
                                  {4, "DEINITIALIZED"},
                                  {34, "STUB_LIBRARY"},
                                  {46, "DEVICE_UNAVAILABLE"},
                                  {100, "NO_DEVICE"},
                                  {101, "INVALID_DEVICE"},
                                  {200, "INVALID_IMAGE"},
                                  {201, "INVALID_CONTEXT"},
                                  {205, "MAP_FAILED"},
                                  {209, "NO_BINARY_FOR_GPU"},
                                  {214, "ECC_UNCORRECTABLE"},
                                  {217, "PEER_ACCESS_UNSUPPORTED"},
                                  {218, "INVALID_PTX"},
                                  {220, "NVLINK_UNCORRECTABLE"},
                                  {222, "UNSUPPORTED_PTX_VERSION"},
                                  {226, "CONTAINED"},
                                  {304, "OPERATING_SYSTEM"},
                                  {400, "INVALID_HANDLE"},
                                  {401, "ILLEGAL_STATE"},
                                  {500, "NOT_FOUND"},
                                  {600, "NOT_READY"},
                                  {700, "ILLEGAL_ADDRESS"},
                                  {701, "LAUNCH_OUT_OF_RESOURCES"},
                                  {702, "LAUNCH_TIMEOUT"},
                                  {704, "PEER_ACCESS_ALREADY_ENABLED"},
                                  {705, "PEER_ACCESS_NOT_ENABLED"},
                                  {708, "PRIMARY_CONTEXT_ACTIVE"},
                                  {709, "CONTEXT_IS_DESTROYED"},
                                  {710, "ASSERT"},
                                  {712, "HOST_MEMORY_ALREADY_REGISTERED"},
                                  {713, "HOST_MEMORY_NOT_REGISTERED"},
                                  {714, "HARDWARE_STACK_ERROR"},
                                  {715, "ILLEGAL_INSTRUCTION"},
                                  {716, "MISALIGNED_ADDRESS"},
                                  {717, "INVALID_ADDRESS_SPACE"},
                                  {718, "INVALID_PC"},
                                  {719, "LAUNCH_FAILED"},
                                  {720, "COOPERATIVE_LAUNCH_TOO_LARGE"},
                                  {721, "TENSOR_MEMORY_LEAK"},
                                  {800, "NOT_PERMITTED"},
                                  {801, "NOT_SUPPORTED"},
                                  {802, "SYSTEM_NOT_READY"},
                                  {803, "SYSTEM_DRIVER_MISMATCH"},
                                  {804, "COMPAT_NOT_SUPPORTED_ON_DEVICE"},
                                  {810, "MPS_CLIENT_TERMINATED"},
                                  {811, "CDP_NOT_SUPPORTED"},
                                  {900, "STREAM_CAPTURE_UNSUPPORTED"},
                                  {901, "STREAM_CAPTURE_INVALIDATED"},
                                  {904, "STREAM_CAPTURE_UNJOINED"},
                                  {905, "STREAM_CAPTURE_ISOLATION"},
                                  {906, "STREAM_CAPTURE_IMPLICIT"},
                                  {907, "CAPTURED_EVENT"},
                                  {908, "STREAM_CAPTURE_WRONG_THREAD"},
                                  {909, "TIMEOUT"},
                                  {911, "EXTERNAL_DEVICE"},
                                  {999, "UNKNOWN"}};

constexpr Coded sticky_errors[] = {
    {214, "the GPU found an uncorrectable ECC error in its memory"},
    {220, "the GPU found an uncorrectable error on an NVLink"},
    {226, "the GPU contained an error, such as a bad access to a peer's memory or a hardware fault"},
    {700, "a kernel loaded from or stored to an invalid address"},
    {702, "a kernel ran for longer than the device's time limit"},
    {710, "an assert failed in a kernel"},
    {714, "a kernel overflowed or corrupted its stack"},
    {715, "a kernel met an illegal instruction"},
    {716, "a kernel used a misaligned address"},
    {717, "a kernel used an address in the wrong address space"},
    {718, "a kernel's program counter left its code"},
    {719, "a kernel raised an exception"},
    {721, "a kernel ended with tensor memory still allocated"},
    {810, "the MPS server terminated this client"},
    {911, "a device that the GPU was waiting for reported an error"},
};

template <class Value, std::size_t Size>
Value look_up(const std::pair<int, Value> (&table)[Size], int code, Value otherwise = {}) {
  const auto* found = std::ranges::find(table, code, &std::pair<int, Value>::first);
  return found == std::end(table) ? otherwise : found->second;
}

}  // namespace

std::string cuda_result_name(int result) {
  if (result == 0) return "CUDA_SUCCESS";
  const std::string_view name = look_up(result_names, result);
  return name.empty() ? fmt::format("CUDA error {}", result) : fmt::format("CUDA_ERROR_{}", name);
}

bool is_sticky(int result) { return !meaning_of_sticky_error(result).empty(); }
std::string_view meaning_of_sticky_error(int result) { return look_up(sticky_errors, result); }

bool is_hardware_error(int result) { return result == 214 || result == 220; }
bool is_bug_in_kernel(int result) { return result == 700 || result == 710 || result == 716 || result == 717; }
bool is_caused_by_work(int result) { return !is_hardware_error(result) && result != 810 && result != 911; }

std::string describe_failure(const CudaCall& call) {
  return fmt::format(fmt::runtime(call.asks_for_text ? "{} was asked for the text of {}" : "{} returned {}"), call.name,
                     cuda_result_name(call.result.value_or(0)));
}

std::vector<CudaDroppedCount> counts_of(const CudaDropped& dropped) {
  return {{"live", "live object", dropped.live},
          {"destroyed", "destroyed object", dropped.destroyed},
          {"kernels", "kernel name", dropped.kernels},
          {"threads", "thread log", dropped.threads},
          {"stream_users", "stream user", dropped.stream_users},
          {"shares", "shared handle", dropped.shares},
          {"stale_uses", "stale use", dropped.stale_uses},
          {"failures", "failed call", dropped.failures},
          {"sticky_errors", "sticky error", dropped.sticky_errors},
          {"calls_before_errors", "earlier call", dropped.calls_before_errors}};
}

std::string_view cuda_kind_name(CudaKind kind) {
  constexpr std::string_view names[] = {
      "nothing", "context",       "green context", "stream",        "event",          "module",        "kernel",
      "graph",   "memory handle", "reservation",   "device memory", "managed memory", "pinned memory", "mapped memory"};
  return names[static_cast<std::size_t>(kind)];
}

}  // namespace tracegpu
