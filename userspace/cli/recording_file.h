// Creates the file of a recording, as root, in a folder that someone else may control.
#pragma once

#include <string>

#include "base/handles.h"
#include "cli/invoking_user.h"

namespace tracegpu {

// A new file of mode 0600 that belongs to the user. No existing regular file is ever written through.
class RecordingFile {
 public:
  // Until `commit`. A nameless file leaves nothing behind if the process is killed, but is lost if it cannot be named.
  enum class Interim { hidden, nameless };

  // For -o. What is at `path` stays until `commit`, so a trace that fails to start loses nothing. Throws.
  static RecordingFile replacing(const std::string& path, const User& user, Interim interim = Interim::hidden);
  // In the current folder, or else the temporary one, under a name that is free. Throws.
  static RecordingFile named_after(const std::string& stem, const User& user);

  RecordingFile(RecordingFile&& other) noexcept;
  RecordingFile& operator=(RecordingFile&&) = delete;
  ~RecordingFile();

  // Afterwards `path` is where the file is, or empty if it is lost.
  void commit();
  const std::string& path() const { return path_; }
  // Leads to this very file, whatever has since been put at `path`. Empty for a FIFO or a device.
  std::string sure_path() const;
  Fd take_fd() { return std::move(file_); }

 private:
  RecordingFile() = default;
  void adopt(const User& user);

  std::string path_;
  std::string temporary_;
  bool nameless_ = false;
  Fd file_;
  Fd kept_;
};

}  // namespace tracegpu
