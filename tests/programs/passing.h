// Sending and receiving descriptors, for the programs that test it.
#pragma once

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "cases.h"

enum { MOST = 253 };

// A message with a serial number for its payload.
struct parcel {
  struct msghdr header;
  struct iovec vector;
  long serial;
  _Alignas(struct cmsghdr) char control[MOST * CMSG_SPACE(sizeof(int))];
};

static inline struct msghdr* prepare(struct parcel* parcel, size_t control_size) {
  parcel->vector = (struct iovec){&parcel->serial, sizeof(parcel->serial)};
  parcel->header = (struct msghdr){
      .msg_iov = &parcel->vector, .msg_iovlen = 1, .msg_control = parcel->control, .msg_controllen = control_size};
  return &parcel->header;
}

// Puts at most `each` descriptors in a control message.
static inline struct msghdr* pack(struct parcel* parcel, const int* numbers, int count, int each) {
  size_t size = 0;
  for (int done = 0; done < count; done += each) {
    const size_t bytes = (count - done < each ? count - done : each) * sizeof(int);
    struct cmsghdr* part = (struct cmsghdr*)(parcel->control + size);
    *part = (struct cmsghdr){.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(part), numbers + done, bytes);
    size += CMSG_SPACE(bytes);
  }
  return prepare(parcel, size);
}

// Returns how many arrived.
static inline int unpack(struct msghdr* header, int** numbers) {
  for (struct cmsghdr* part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
    *numbers = (int*)CMSG_DATA(part);
    if (part->cmsg_type == SCM_RIGHTS) return (int)((part->cmsg_len - CMSG_LEN(0)) / sizeof(int));
  }
  return 0;
}

FRAME long send_files(int socket, const int* numbers, int count) {
  static struct parcel parcel;
  return sendmsg(socket, pack(&parcel, numbers, count, MOST), MSG_NOSIGNAL);
}

// It reuses its buffer, as programs do. Returns the first number, or -1.
FRAME int receive_files(int socket, size_t control_size, int flags) {
  static struct parcel parcel;
  int* numbers = NULL;
  if (recvmsg(socket, prepare(&parcel, control_size), flags) < 0) exit(97);
  return unpack(&parcel.header, &numbers) > 0 ? numbers[0] : -1;
}

static inline void leave_free_descriptors(int count) {
  rlim_t limit = 0;
  while (fcntl((int)limit, F_GETFD) != -1 || count-- > 0) limit++;
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit});
}
