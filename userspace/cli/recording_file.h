// Creates the file of a recording, as root, in a folder that someone else may control.
#pragma once

#include <string>

#include "base/handles.h"
#include "cli/invoking_user.h"

namespace tracegpu {

// A new file of mode 0600 that belongs to the user. No existing regular file is ever written through.
class RecordingFile {
 public:
  // For -o. What is at `path` stays until `commit`, so a trace that fails to start loses nothing. Throws.
  static RecordingFile replacing(const std::string& path, const User& user);
  // In the current folder, or else the temporary one, under a name that is free. Throws.
  static RecordingFile named_after(const std::string& stem, const User& user);

  RecordingFile(RecordingFile&& other) noexcept;
  RecordingFile& operator=(RecordingFile&&) = delete;
  ~RecordingFile();

  void commit();
  const std::string& path() const { return path_; }
  Fd take_fd() { return std::move(file_); }

 private:
  RecordingFile() = default;

  std::string path_;
  std::string temporary_;
  Fd file_;
};

}  // namespace tracegpu
