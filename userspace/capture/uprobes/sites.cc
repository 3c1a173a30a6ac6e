#include "capture/uprobes/sites.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/error.h"
#include "capture/code/elf_file.h"

namespace tracegpu {

ProbeSites sites_of(const ElfFile& file, const std::vector<ProbedFunction>& functions) {
  constexpr std::size_t most_sites = 600;
  static_assert(most_sites * sizeof(ProbeSite) < Message::max_size);
  const ImageReader read = [&](std::uint64_t address, std::uint64_t size) { return file.bytes_at(address, size); };
  std::map<std::uint64_t, ProbeSite> all;
  for (const ProbedFunction& function : functions) {
    const auto points = arch::find_probe_points(read, function);
    std::map<std::uint64_t, ProbeSite> own;
    for (const auto& [address, point] : points) {
      // A breakpoint anywhere but in code would change the job's data.
      const auto offset = file.offset_of_code(address);
      if (offset && !all.contains(*offset))
        own[*offset] = {point, read_at<std::uint32_t>(read(address, 4) + std::string(3, 0), 0).value_or(0), *offset};
    }
    if (own.size() == points.size() && all.size() + own.size() <= most_sites) all.merge(own);
  }
  ProbeSites sites;
  for (const auto& [offset, site] : all) sites.push_back(site);
  // Probes are placed in this order, and a call that is seen to begin must be seen to end.
  std::ranges::stable_sort(sites, {}, &ProbeSite::enters);
  return sites;
}

ProbeSites without_ways_out(ProbeSites sites) {
  std::erase_if(sites, [](const ProbeSite& site) { return site.enters == 0; });
  for (ProbeSite& site : sites) site.has_ways_out = site.ways_out[0].exists = site.ways_out[1].exists = 0;
  return sites;
}

std::string sites_as_bytes(const ProbeSites& sites) {
  return std::string(as_bytes(sites.data(), sites.size() * sizeof(ProbeSite)));
}

ProbeSites sites_in(std::string_view bytes) {
  ProbeSites sites;
  for (std::size_t at = 0; const auto site = read_at<ProbeSite>(bytes, at); at += sizeof(ProbeSite)) {
    if (site->offset >> TG_SITE_OFFSET_BITS == 0 && arch::may_be_probed(site->first_bytes)) sites.push_back(*site);
  }
  return sites;
}

ProbeSites parse_sites(FileInspector& inspector, FileInspector::Parser parser, int place, std::uint64_t device) {
  const auto bytes = inspector.parse(parser, place, device);
  if (!bytes) throw Error(ExitStatus::cannot_trace, "the library could not be read: " + inspection_failure());
  return sites_in(*bytes);
}

}  // namespace tracegpu
