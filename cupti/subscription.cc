#include "subscription.h"

#include <cupti_activity.h>
#include <cupti_version.h>
#include <dlfcn.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "old_glibc.h"
#include "recorder.h"

// The function of this name in `library`, or null.
#define TG_FIND(library, function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

namespace tracegpu::cupti {
namespace {

void* cupti_of_the_job() {
  for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) {
    if (void* loaded = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  }
  return nullptr;
}

void* cupti_of_the_system() {
  // CUPTI 13 needs a driver for CUDA 13, which this export came with.
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return nullptr;
  const bool new_driver = dlsym(driver, "cuCtxSynchronize_v2") != nullptr;
  dlclose(driver);
  for (const char* name : {"libcupti.so.13", "libcupti.so.12", "/usr/local/cuda/lib64/libcupti.so.13",
                           "/usr/local/cuda/lib64/libcupti.so.12", "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so.13",
                           "/usr/local/cuda/extras/CUPTI/lib64/libcupti.so.12"}) {
    if (!new_driver && strstr(name, ".13") != nullptr) continue;
    if (void* loaded = dlopen(name, RTLD_LAZY)) return loaded;
  }
  return nullptr;
}

// Sharing came with CUPTI 13.2. It is declared here so that the library is the same whichever headers built it.
struct SharingParameters {
  std::size_t size = sizeof(SharingParameters);
  const char* name = "trace-gpu";
  char* other_name = nullptr;
  std::size_t other_name_size = 0;
  std::uint8_t allows_sharing = 1;
  std::uint8_t padding[7] = {};
};
using SubscribeToShare = CUptiResult (*)(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*, SharingParameters*);
using GetAttribute = CUptiResult (*)(CUpti_SubscriberHandle, int attribute, std::size_t* size, void* value);
constexpr int sharing_attribute = 12;

#if CUPTI_API_VERSION >= 130200
static_assert(sharing_attribute == CUPTI_ACTIVITY_ATTR_MULTIPLE_SUBSCRIBER_STATE);
static_assert(offsetof(SharingParameters, allows_sharing) ==
              offsetof(CUpti_SubscriberParams, allowMultipleSubscribers));
static_assert(state_domain == CUPTI_CB_DOMAIN_STATE && fatal_error_id == CUPTI_CBID_STATE_FATAL_ERROR);
#endif

// Returns null unless a subscriber of the job's has already opened the slot to others. We never open it ourselves,
// because that shuts out every profiler that does not ask to share.
CUpti_SubscriberHandle join_shared_slot(void* cupti, CUpti_CallbackFunc callback) {
  const auto get_attribute = reinterpret_cast<GetAttribute>(dlsym(cupti, "cuptiActivityGetAttribute_v2"));
  const auto subscribe = reinterpret_cast<SubscribeToShare>(dlsym(cupti, "cuptiSubscribe_v2"));
  if (get_attribute == nullptr || subscribe == nullptr) return nullptr;
  std::uint8_t shared = 0;
  std::size_t size = sizeof(shared);
  if (get_attribute(nullptr, sharing_attribute, &size, &shared) != CUPTI_SUCCESS || shared != 1) return nullptr;
  CUpti_SubscriberHandle subscriber = nullptr;
  SharingParameters parameters;
  return subscribe(&subscriber, callback, nullptr, &parameters) == CUPTI_SUCCESS ? subscriber : nullptr;
}

void try_to_subscribe(CUpti_CallbackFunc callback) {
  // Two copies of libcupti in a process would each claim the driver.
  void* cupti = cupti_of_the_job();
  CUpti_SubscriberHandle subscriber = cupti != nullptr ? join_shared_slot(cupti, callback) : nullptr;
  const char* mode = getenv(mode_variable);
  // Any program can load a profiler at any time. One that is refused the slot, as torch.profiler would be, records no
  // GPU work for the rest of the process's life. And a libcupti that we had loaded would stand in for its own.
  if (subscriber == nullptr && mode != nullptr && strcmp(mode, "auto") == 0) return set_status(Status::left_to_job, 0);
  if (cupti == nullptr) cupti = cupti_of_the_system();
  if (cupti == nullptr) return set_status(Status::no_libcupti, 0);
  const auto subscribe = TG_FIND(cupti, cuptiSubscribe);
  const auto enable_domain = TG_FIND(cupti, cuptiEnableDomain);
  const auto enable_callback = TG_FIND(cupti, cuptiEnableCallback);
  const auto unsubscribe = TG_FIND(cupti, cuptiUnsubscribe);
  if (subscribe == nullptr || enable_domain == nullptr || enable_callback == nullptr || unsubscribe == nullptr)
    return set_status(Status::no_libcupti, 0);

  CUptiResult result = subscriber != nullptr ? CUPTI_SUCCESS : subscribe(&subscriber, callback, nullptr);
  if (result != CUPTI_SUCCESS) return set_status(Status::refused, result);
  result = enable_domain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
  if (result != CUPTI_SUCCESS) {
    unsubscribe(subscriber);
    return set_status(Status::refused, result);
  }
  set_status(Status::subscribed, CUPTI_SUCCESS);
  enable_callback(1, subscriber, state_domain, fatal_error_id);  // an older CUPTI refuses this, and does without
}

}  // namespace

void subscribe(CUpti_CallbackFunc callback) {
  try_to_subscribe(callback);
  dlerror();  // the job must not find the failures of our searches
}

}  // namespace tracegpu::cupti
