// hanging_mount FILE FOLDER STEP: serves a copy of FILE over FUSE, as every name in FOLDER. A real server that hangs
// does so for all; this one answers the job, and never answers trace-gpu's requests from STEP on: lookup, open, read or
// flush. Such a request cannot be interrupted, even by SIGKILL. Run it in a mount namespace of its own.
#include "cases.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

static int device, content;

static void reply(const struct fuse_in_header* request, int error, void* body, size_t size) {
  struct fuse_out_header header = {.len = sizeof(header) + size, .error = -error, .unique = request->unique};
  struct iovec parts[] = {{&header, sizeof(header)}, {body, size}};
  if (writev(device, parts, 2) < 0 && errno != ENOENT) exit(99);
}

static struct fuse_attr attributes_of(unsigned long node) {
  const unsigned kind = node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG;
  return (struct fuse_attr){.ino = node, .size = lseek(content, 0, SEEK_END), .mode = kind | 0755, .nlink = 1};
}

static int is_trace_gpu(unsigned pid) {
  char path[64], name[16] = {};
  snprintf(path, sizeof(path), "/proc/%u/comm", pid);
  const int file = open(path, O_RDONLY);
  const int matches = read(file, name, sizeof(name)) > 0 && memcmp(name, "trace-gpu", 9) == 0;
  close(file);
  return matches;
}

static void answer(const struct fuse_in_header* request) {
  static char data[1 << 20];
  const struct fuse_read_in* range = (const void*)(request + 1);
  switch (request->opcode) {
    case FUSE_INIT:
      return reply(request, 0, &(struct fuse_init_out){.major = 7, .minor = 31}, sizeof(struct fuse_init_out));
    case FUSE_LOOKUP: {
      const unsigned long node = 2 + strlen((const char*)(request + 1));
      struct fuse_entry_out entry = {.nodeid = node, .attr = attributes_of(node)};
      return reply(request, 0, &entry, sizeof(entry));
    }
    case FUSE_GETATTR:
      return reply(request, 0, &(struct fuse_attr_out){.attr = attributes_of(request->nodeid)},
                   sizeof(struct fuse_attr_out));
    case FUSE_OPEN:
      return reply(request, 0, &(struct fuse_open_out){}, sizeof(struct fuse_open_out));
    case FUSE_READ:
      return reply(request, 0, data, pread(content, data, range->size, (off_t)range->offset));
    case FUSE_FLUSH:
    case FUSE_RELEASE:
      return reply(request, 0, NULL, 0);
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
      return;
    default:
      return reply(request, ENOSYS, NULL, 0);
  }
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const unsigned hangs_at = IS("lookup") ? FUSE_LOOKUP : IS("open") ? FUSE_OPEN : IS("read") ? FUSE_READ : FUSE_FLUSH;
  content = open(argv[1], O_RDONLY);
  device = open("/dev/fuse", O_RDWR);
  char options[128];
  snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", device);
  if (mount("hanging", argv[2], "fuse", MS_RDONLY, options) != 0) {
    perror("cannot mount with FUSE");
    return 1;
  }
  dprintf(1, "mounted\n");
  static unsigned long buffer[1 << 17];
  const struct fuse_in_header* request = (const void*)buffer;
  while (read(device, buffer, sizeof(buffer)) > 0) {
    if (request->opcode == hangs_at && is_trace_gpu(request->pid)) {
      dprintf(1, "left hanging\n");
    } else {
      answer(request);
    }
  }
}
