// A strict double of libcupti: one subscriber, only the callbacks that it enabled, garbage in `symbolName` off
// launches, and data that is poisoned as each callback returns.
#include <atomic>
#include <cstring>

#include "double.h"

namespace {

std::atomic<CUpti_CallbackFunc> subscriber;
void* user_data;
std::atomic<bool> enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];

CUpti_SubscriberHandle the_handle() { return reinterpret_cast<CUpti_SubscriberHandle>(&subscriber); }

bool deliver(CUpti_CallbackId id, const CUpti_CallbackData& given, bool is_launch) {
  const CUpti_CallbackFunc callback = subscriber;
  if (callback == nullptr || !enabled[id]) return false;
  CUpti_CallbackData data = given;
  if (!is_launch) data.symbolName = reinterpret_cast<const char*>(0xdead0001);
  callback(user_data, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  explicit_bzero(&data, sizeof(data));
  return true;
}

}  // namespace

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* userdata) {  // NOLINT
  CUpti_CallbackFunc none = nullptr;
  if (!subscriber.compare_exchange_strong(none, callback)) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  user_data = userdata;
  *handle = the_handle();
  double_set_hook(deliver);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {  // NOLINT
  if (handle != the_handle()) return CUPTI_ERROR_INVALID_PARAMETER;
  subscriber = nullptr;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,  // NOLINT
                                CUpti_CallbackId cbid) {
  if (handle != the_handle() || domain != CUPTI_CB_DOMAIN_DRIVER_API || cbid >= CUPTI_DRIVER_TRACE_CBID_SIZE)
    return CUPTI_ERROR_INVALID_PARAMETER;
  enabled[cbid] = enable != 0;
  return CUPTI_SUCCESS;
}
