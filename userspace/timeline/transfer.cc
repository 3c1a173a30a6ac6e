#include "timeline/transfer.h"

#include <fmt/format.h>

#include <algorithm>

namespace tracegpu {

Time Transfer::time() const { return receipt ? receipt->time : send ? send->time : peeks.front().time; }

const TransferEnd& Transfer::described() const {
  return receipt ? receipt->what.end : send ? send->what.end : peeks.front().what.end;
}

std::optional<std::size_t> Transfer::arrived() const {
  return receipt ? std::optional(count_arrived(receipt->what.end)) : std::nullopt;
}

std::size_t count_arrived(const TransferEnd& end) {
  return std::ranges::count_if(end.files, [](const PassedFile& file) { return file.number.has_value(); });
}

std::string_view drop_name(Drop drop) {
  constexpr std::string_view names[] = {"", "limit", "buffer-too-small", "no-buffer", "socket-closed", "unexplained"};
  return names[static_cast<std::size_t>(drop)];
}

std::string describe(const std::vector<PassedFile>& files) {
  constexpr std::size_t most = 2;
  std::vector<std::string_view> names;
  for (std::size_t i = 0; i < files.size() && i < most; i++)
    names.push_back(files[i].name.empty() ? files[i].kind : files[i].name);
  const std::string rest = files.size() > most ? fmt::format(" and {} more", files.size() - most) : "";
  return fmt::format("{}{}", fmt::join(names, ", "), rest);
}

std::string describe(const DescriptorTable& table) {
  std::string text = fmt::format("{} of {} descriptors open", table.open, table.limit);
  std::uint64_t counted = 0;
  for (const KindCount& kind : table.kinds) {
    text += fmt::format("{} {} {}", counted == 0 ? ":" : ",", kind.count, kind.kind);
    counted += kind.count;
  }
  return counted == 0 || counted >= table.open ? text : fmt::format("{} among the first {}", text, counted);
}

}  // namespace tracegpu
