#include "recording/writer.h"

#include <zstd.h>

#include <cerrno>

#include "recording/codec.h"

namespace tracegpu {
namespace {

constexpr std::size_t frame_size = 1 << 20;

}  // namespace

RecordingWriter::RecordingWriter(Fd file, const Header& header) : file_(std::move(file)), lines_(encode(header)) {
  flush();
}

void RecordingWriter::add(const Event& event) {
  if (error_ != 0) return;
  lines_ += encode(event);
  if (lines_.size() >= frame_size) flush();
}

void RecordingWriter::flush() {
  if (lines_.empty() || error_ != 0) return;
  const Owned<ZSTD_CCtx, ZSTD_freeCCtx> compressor(ZSTD_createCCtx());
  ZSTD_CCtx_setParameter(compressor.get(), ZSTD_c_checksumFlag, 1);
  std::string frame(ZSTD_compressBound(lines_.size()), '\0');
  const std::size_t size = ZSTD_compress2(compressor.get(), frame.data(), frame.size(), lines_.data(), lines_.size());
  lines_.clear();
  if (ZSTD_isError(size) != 0) {
    error_ = ENOMEM;
  } else if (!write_all(file_.get(), std::string_view(frame).substr(0, size))) {
    error_ = errno;
  } else {
    size_ += size;
  }
}

}  // namespace tracegpu
