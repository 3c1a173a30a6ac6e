// Stands in for libFuzzer in the tests: runs a target on each file of its corpus, and on seeded changes to each.
#include <filesystem>
#include <random>

#include "fuzz.h"

int main(int argc, char** argv) {
  using namespace tracegpu;
  constexpr int changes_to_each = 20;
  int files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(argv[argc - 1])) {
    std::printf("%s\n", entry.path().c_str());
    std::fflush(stdout);
    const std::string sample = read_file(entry.path()).value();
    std::mt19937 random(sample.size());
    for (int round = 0; round <= changes_to_each; round++) {
      std::vector<std::uint8_t> bytes(sample.begin(), sample.end());
      if (round > 0 && !bytes.empty()) bytes[random() % bytes.size()] ^= 1 << round % 8;
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    }
    files++;
  }
  fuzz::require(files > 0, "the corpus has a file");
}
