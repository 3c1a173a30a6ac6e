// A strict double of libcuda with two devices. It gives freed handles out again, crashes on a destroyed stream, refuses
// a forked child, and aborts if it is called from a callback. Its handles are the same in every run.
//
// A kernel's name says what it does. One named *bad_store*, *bad_memory* or *bad_link* fails with error 700, 214 or
// 220. One named *slow* runs for more than a second, and one named *spin* never ends. As on a GPU, the job learns of a
// failure later: from a wait, a query, a copy to the host, or a launch that finds the queue full.
//
// A wait spins, as the real one does: on the clock, or in sched_yield if DRIVER_DOUBLE_YIELDS is set. A kernel named
// *abort* stands for the flag with which NCCL ends its own kernels.
//
// Like a driver since CUDA 12.9, it passes each failure to a log. With OLD_DRIVER defined, it does not.
//
// If the environment asks for core dumps, it writes one at an error 700, and then aborts unless it has been told not
// to. The dump is a copy of the file that DRIVER_DOUBLE_DUMP names, or else of one that shows a fault in bad_store.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "double.h"

struct CUctx_st {
  int device;
  CUresult pending;  // of a kernel that has not been waited for
  CUresult sticky;
  volatile bool spinning;
  bool slow;
  int queued_behind_failure;
};

struct CUstream_st {
  CUctx_st* context;  // null once it is destroyed
  bool capturing;
};

struct CUfunc_st {
  char name[256];
};

struct CUevent_st {
  bool live;
  CUresult pending;  // of the work before its record
};

namespace {

struct Handles {
  CUctx_st contexts[8];
  CUstream_st streams[64];
  CUfunc_st functions[16];
  CUevent_st events[16];
  char module;
};

char* reserve(std::uintptr_t address, std::size_t size, int protection) {
  void* wanted = reinterpret_cast<void*>(address);
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
  if (mmap(wanted, size, protection, flags, -1, 0) != wanted) abort();
  return static_cast<char*>(wanted);
}

Handles* handles;
char* next_device_memory;
char* next_host_memory;
int functions_made = 0;
int contexts_made = 2;  // the first two are primary
CUmemGenericAllocationHandle last_memory_handle = 0x5000;
std::atomic<pid_t> initialized_in = 0;
bool forked = false;
bool shut_down = false;
bool launches_block = false;
std::mutex lock;
std::atomic<DoubleHook> hook;
thread_local bool in_callback = false;
thread_local std::vector<CUcontext> contexts;

CUcontext current() { return shut_down || contexts.empty() || forked ? nullptr : contexts.back(); }

bool call_back(CUpti_CallbackId id, CUpti_CallbackData data, bool is_launch) {
  const DoubleHook deliver = hook;
  if (deliver == nullptr) return false;
  data.context = current();
  in_callback = true;
  const bool delivered = deliver(id, data, is_launch);
  in_callback = false;
  return delivered;
}

template <class Parameters, class Body>
__attribute__((noinline)) CUresult run(CUpti_CallbackId id, const char* name, Parameters parameters, CUfunction kernel,
                                       Body body) {
  if (in_callback) abort();
  CUresult result = CUDA_ERROR_UNKNOWN;
  CUpti_CallbackData data{CUPTI_API_ENTER, name, &parameters, &result, kernel != nullptr ? kernel->name : nullptr};
  const bool entered = call_back(id, data, kernel != nullptr);
  const bool usable = id == CUPTI_DRIVER_TRACE_CBID_cuInit || (initialized_in != 0 && !forked);
  result = shut_down ? CUDA_ERROR_DEINITIALIZED : usable ? body() : CUDA_ERROR_NOT_INITIALIZED;
  data.callbackSite = CUPTI_API_EXIT;
  if (entered) call_back(id, data, kernel != nullptr);
  explicit_bzero(&parameters, sizeof(parameters));
  return result;
}

// Does `work` in the current context, unless there is none or it has had a sticky error.
template <class Work>
auto in_context(Work work) {
  return [=] {
    if (current() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
    if (current()->sticky != CUDA_SUCCESS) return current()->sticky;
    const std::lock_guard hold(lock);
    work();
    return current()->sticky;
  };
}

template <class Work>
auto anywhere(Work work) {
  return [=] {
    const std::lock_guard hold(lock);
    work();
    return CUDA_SUCCESS;
  };
}

template <class Body>
auto if_it_fits(std::size_t size, Body body) {
  return [=] { return size > std::size_t{1} << 34 ? CUDA_ERROR_OUT_OF_MEMORY : body(); };
}

bool is_default(CUstream stream) { return stream <= CU_STREAM_PER_THREAD; }

// Reads through the stream's context, as the real driver does.
__attribute__((noinline)) CUcontext context_of(CUstream stream) {
  if (is_default(stream)) return current();
  static_cast<void>(*static_cast<volatile int*>(&stream->context->device));
  return stream->context;
}

void dump_core() {
  const char* wanted = getenv("CUDA_ENABLE_COREDUMP_ON_EXCEPTION");
  if (wanted == nullptr || strcmp(wanted, "1") != 0) return;
  char name[64];
  static_cast<void>(snprintf(name, sizeof(name), "core_%ld_host_%d.nvcudmp", time(nullptr), getpid()));
  const char *model = getenv("DRIVER_DOUBLE_DUMP"), *path = getenv("CUDA_COREDUMP_FILE");
  FILE *from = fopen(model != nullptr ? model : DUMP_PATH, "r"), *to = fopen(path != nullptr ? path : name, "w");
  if (from == nullptr || to == nullptr) abort();
  for (int byte = 0; (byte = getc(from)) != EOF;) static_cast<void>(putc(byte, to));
  if (fclose(from) != 0 || fclose(to) != 0) abort();
#ifndef OLD_DRIVER
  const char* flags = getenv("CUDA_COREDUMP_GENERATION_FLAGS");
  if (flags == nullptr || strstr(flags, "skip_global_memory") == nullptr) puts("the dump would hold the GPU's memory");
  if (flags != nullptr && strstr(flags, "skip_abort") != nullptr) return;
#endif
  abort();
}

CUresult wait_for(CUcontext context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  static const bool yields = getenv("DRIVER_DOUBLE_YIELDS") != nullptr;
  const auto end =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(std::exchange(context->slow, false) ? 1200 : 0);
  while (std::chrono::steady_clock::now() < end || context->spinning) {
    if (yields) sched_yield();
  }
  if (context->pending == CUDA_ERROR_ILLEGAL_ADDRESS && context->sticky == CUDA_SUCCESS) dump_core();
  return context->sticky = context->pending;
}

void launch(CUfunction kernel, CUstream stream) {
  constexpr int queue_depth = 1024;
  if (kernel == nullptr) abort();
  CUcontext context = context_of(stream);
  if (!is_default(stream) && stream->capturing) return;
  const auto is_named = [&](const char* word) { return strstr(kernel->name, word) != nullptr; };
  if (is_named("bad_store")) context->pending = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (is_named("bad_memory")) context->pending = CUDA_ERROR_ECC_UNCORRECTABLE;
  if (is_named("bad_link")) context->pending = CUDA_ERROR_NVLINK_UNCORRECTABLE;
  context->spinning = (context->spinning || is_named("spin")) && !is_named("abort");
  context->slow = context->slow || is_named("slow");
  const bool is_full = context->pending != CUDA_SUCCESS && ++context->queued_behind_failure > queue_depth;
  if (launches_block || is_full) wait_for(context);
}

// The real log keeps the message for cuLogsDumpToMemory. Only its arguments matter here, and that it begins
// with a push.
[[maybe_unused]] __attribute__((noinline)) void write_log(const char* component, int level, const char* format,
                                                          ...) {  // NOLINT(cert-dcl50-cpp)
  __asm__ volatile("" : : "r"(component), "r"(level), "r"(format), "r"(__builtin_frame_address(0)) : "memory");
}

__attribute__((always_inline)) inline CUresult logged(CUresult result, [[maybe_unused]] const char* format) {
#ifndef OLD_DRIVER
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_INITIALIZED && result != CUDA_ERROR_DEINITIALIZED &&
      result != CUDA_ERROR_NOT_READY) {
    write_log("CUDA", 0, format, result, "its name");
  }
#endif
  return result;
}

CUdeviceptr device_memory(std::size_t size) {
  constexpr std::size_t granule = 2 << 20;
  const auto address = reinterpret_cast<CUdeviceptr>(next_device_memory);
  next_device_memory += (size + granule - 1) / granule * granule;
  return address;
}

// The real driver does this in every process that calls cuInit, a forked child too.
CUresult initialize() {
  if (initialized_in == getpid()) return CUDA_SUCCESS;
  const char* path = getenv("CUDA_INJECTION64_PATH");
  void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
  if (void* entry = library != nullptr ? dlsym(library, "InitializeInjection") : nullptr)
    reinterpret_cast<int (*)()>(entry)();
  if (forked) return CUDA_ERROR_NOT_INITIALIZED;
  handles = reinterpret_cast<Handles*>(reserve(0x2000'0000'0000, sizeof(Handles), PROT_READ | PROT_WRITE));
  handles->contexts[1].device = 1;
  next_host_memory = reserve(0x2100'0000'0000, 1 << 30, PROT_READ | PROT_WRITE);
  next_device_memory = reserve(0x3000'0000'0000, std::size_t{1} << 34, PROT_NONE);
  const char* blocking = getenv("CUDA_LAUNCH_BLOCKING");
  launches_block = blocking != nullptr && strcmp(blocking, "1") == 0;
  if (atexit([] { shut_down = true; }) != 0) abort();
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  initialized_in = getpid();
  return CUDA_SUCCESS;
}

}  // namespace

#define LIST(...) __VA_ARGS__
#define RUN(name, arguments, kernel, body)                                                               \
  return logged(run(CUPTI_DRIVER_TRACE_CBID_##name, #name, name##_params{LIST arguments}, kernel, body), \
                "Returning %d (%s) from " #name)
#define CALL(name, arguments, body) RUN(name, arguments, nullptr, (body))
#define LAUNCH(name, arguments, kernel, stream) \
  RUN(name, arguments, kernel, in_context([=] { launch(kernel, stream); }))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter)
void double_set_hook(DoubleHook new_hook) { hook = new_hook; }

CUresult cuInit(unsigned flags) { CALL(cuInit, (flags), initialize); }

CUresult cuDeviceGetCount(int* count) {
  CALL(cuDeviceGetCount, (count), anywhere([=] { *count = 2; }));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice device) {
  CALL(cuDevicePrimaryCtxRetain, (out, device), anywhere([=] { *out = &handles->contexts[device]; }));
}

CUresult cuCtxCreate_v4(CUcontext* out, CUctxCreateParams* options, unsigned flags, CUdevice device) {
  CALL(cuCtxCreate_v4, (out, options, flags, device), anywhere([=] {
         *out = &(handles->contexts[contexts_made++] = {device});
         contexts.push_back(*out);
       }));
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  CALL(cuCtxDestroy_v2, (context), anywhere([=] {
         if (current() == context) contexts.pop_back();
       }));
}

CUresult cuCtxSetCurrent(CUcontext context) {
  CALL(cuCtxSetCurrent, (context), anywhere([=] {
         if (!contexts.empty()) contexts.pop_back();
         if (context != nullptr) contexts.push_back(context);
       }));
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  CALL(cuCtxPushCurrent_v2, (context), anywhere([=] { contexts.push_back(context); }));
}

CUresult cuCtxPopCurrent_v2(CUcontext* out) {
  CALL(cuCtxPopCurrent_v2, (out), anywhere([=] {
         *out = contexts.back();
         contexts.pop_back();
       }));
}

CUresult cuStreamCreate(CUstream* out, unsigned flags) {
  CALL(cuStreamCreate, (out, flags), in_context([=] {
         for (*out = handles->streams; (*out)->context != nullptr;) ++*out;
         **out = {current()};
       }));
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  CALL(cuStreamDestroy_v2, (stream), in_context([=] { *stream = {}; }));
}

CUresult cuStreamSynchronize(CUstream stream) {
  CALL(cuStreamSynchronize, (stream), [=] { return wait_for(context_of(stream)); });
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  CALL(cuCtxSynchronize_v2, (context), [=] { return wait_for(context); });
}

CUresult cuStreamQuery(CUstream stream) {
  CALL(cuStreamQuery, (stream),
       [=] { return context_of(stream)->spinning ? CUDA_ERROR_NOT_READY : wait_for(context_of(stream)); });
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  CALL(cuStreamBeginCapture_v2, (stream, mode), in_context([=] { stream->capturing = true; }));
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  CALL(cuStreamEndCapture, (stream, graph), in_context([=] { stream->capturing = false; }));
}

CUresult cuEventCreate(CUevent* out, unsigned flags) {
  CALL(cuEventCreate, (out, flags), in_context([=] {
         for (*out = handles->events; (*out)->live;) ++*out;
         **out = {true};
       }));
}

CUresult cuEventDestroy_v2(CUevent event) {
  CALL(cuEventDestroy_v2, (event), in_context([=] { event->live = false; }));
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  CALL(cuEventRecord, (event, stream), in_context([=] { event->pending = context_of(stream)->pending; }));
}

CUresult cuEventQuery(CUevent event) {
  CALL(cuEventQuery, (event), in_context([=] { current()->sticky = event->pending; }));
}

CUresult cuEventSynchronize(CUevent event) {
  CALL(cuEventSynchronize, (event), in_context([=] { current()->sticky = event->pending; }));
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  CALL(cuStreamIsCapturing, (stream, status), in_context([=] {
         *status = CU_STREAM_CAPTURE_STATUS_NONE;
         current()->sticky = current()->pending;
       }));
}

CUresult cuCtxGetDevice(CUdevice* device) {
  CALL(cuCtxGetDevice, (device), in_context([=] { *device = current()->device; }));
}

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  // The real function has a frame, and so begins with a push.
  __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
  *text = "an error of the driver's double";
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  CALL(cuModuleUnload, (module), anywhere([] {}));
}

// A copy to pageable memory waits for the stream, however it is named.
CUresult cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t size, CUstream stream) {
  CALL(cuMemcpyDtoHAsync_v2, (to, from, size, stream), [=] { return wait_for(context_of(stream)); });
}

CUresult cuModuleLoadData(CUmodule* out, const void* image) {
  CALL(cuModuleLoadData, (out, image), in_context([=] { *out = reinterpret_cast<CUmodule>(&handles->module); }));
}

CUresult cuModuleGetFunction(CUfunction* out, CUmodule module, const char* name) {
  CALL(cuModuleGetFunction, (out, module, name), in_context([=] {
         *out = &handles->functions[functions_made++];
         strncpy((*out)->name, name, sizeof((*out)->name) - 1);
       }));
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                        unsigned shared, CUstream stream, void** arguments, void** extra) {
  LAUNCH(cuLaunchKernel, (kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra), kernel, stream);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction kernel, void** arguments, void** extra) {
  LAUNCH(cuLaunchKernelEx, (config, kernel, arguments, extra), kernel, config->hStream);
}

CUresult cuMemAlloc_v2(CUdeviceptr* out, size_t size) {
  CALL(cuMemAlloc_v2, (out, size), if_it_fits(size, in_context([=] { *out = device_memory(size); })));
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  CALL(cuMemFree_v2, (address), in_context([] {}));
}

CUresult cuMemHostAlloc(void** out, size_t size, unsigned flags) {
  CALL(cuMemHostAlloc, (out, size, flags), if_it_fits(size, in_context([=] {
                                                        *out = next_host_memory;
                                                        next_host_memory += size;
                                                      })));
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t size, CUstream stream) {
  CALL(cuMemcpyHtoDAsync_v2, (to, from, size, stream), in_context([=] { context_of(stream); }));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* out, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  CALL(cuMemCreate, (out, size, properties, flags), anywhere([=] { *out = ++last_memory_handle; }));
}

CUresult cuMemAddressReserve(CUdeviceptr* out, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags) {
  CALL(cuMemAddressReserve, (out, size, alignment, hint, flags), anywhere([=] { *out = device_memory(size); }));
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  CALL(cuMemMap, (address, size, offset, handle, flags), anywhere([] {}));
}

CUresult cuMemExportToShareableHandle(void* out, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                                      unsigned long long flags) {
  CALL(cuMemExportToShareableHandle, (out, handle, type, flags),
       anywhere([=] { *static_cast<int*>(out) = memfd_create("double", MFD_CLOEXEC); }));
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* out, void* shared,
                                        CUmemAllocationHandleType type) {
  CALL(cuMemImportFromShareableHandle, (out, shared, type), anywhere([=] { *out = 0x1000 + ++last_memory_handle; }));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* out, CUdeviceptr address) {
  CALL(cuIpcGetMemHandle, (out, address), in_context([=] {
         *out = {};
         memcpy(out->reserved + 40, &address, sizeof(address));
       }));
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr* out, CUipcMemHandle handle, unsigned flags) {
  // The real driver's functions begin with this check too. On arm64 it puts the probe before the handle is copied.
  if (shut_down) return CUDA_ERROR_DEINITIALIZED;
  CALL(cuIpcOpenMemHandle_v2, (out, handle, flags), in_context([=] { *out = device_memory(1); }));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, readability-non-const-parameter)
