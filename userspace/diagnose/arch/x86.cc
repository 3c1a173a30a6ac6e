#include <algorithm>
#include <vector>

#include "base/text.h"
#include "diagnose/arch/x86_decoding.h"

namespace tracegpu::arch {
namespace {

// Zydis's name for an instruction set, less its operand size, and the kernel's.
constexpr std::pair<std::string_view, std::string_view> features[] = {{"AVX512F", "avx512f"},
                                                                      {"AVX512BW", "avx512bw"},
                                                                      {"AVX512CD", "avx512cd"},
                                                                      {"AVX512DQ", "avx512dq"},
                                                                      {"AVX512ER", "avx512er"},
                                                                      {"AVX512PF", "avx512pf"},
                                                                      {"AVX512_4FMAPS", "avx512_4fmaps"},
                                                                      {"AVX512_4VNNIW", "avx512_4vnniw"},
                                                                      {"AVX512_BF16", "avx512_bf16"},
                                                                      {"AVX512_BITALG", "avx512_bitalg"},
                                                                      {"AVX512_FP16", "avx512_fp16"},
                                                                      {"AVX512_IFMA", "avx512ifma"},
                                                                      {"AVX512_VBMI2", "avx512_vbmi2"},
                                                                      {"AVX512_VBMI", "avx512vbmi"},
                                                                      {"AVX512_VNNI", "avx512_vnni"},
                                                                      {"AVX512_VPOPCNTDQ", "avx512_vpopcntdq"},
                                                                      {"AVX512_VP2INTERSECT", "avx512_vp2intersect"},
                                                                      {"AMX_BF16", "amx_bf16"},
                                                                      {"AMX_INT8", "amx_int8"},
                                                                      {"AMX_TILE", "amx_tile"},
                                                                      {"AVX_VNNI", "avx_vnni"},
                                                                      {"AVX2", "avx2"},
                                                                      {"AVX2GATHER", "avx2"},
                                                                      {"AVX", "avx"},
                                                                      {"FMA", "fma"},
                                                                      {"FMA4", "fma4"},
                                                                      {"F16C", "f16c"},
                                                                      {"BMI1", "bmi1"},
                                                                      {"BMI2", "bmi2"},
                                                                      {"SSSE3", "ssse3"},
                                                                      {"SSE4", "sse4_1"},
                                                                      {"SSE42", "sse4_2"},
                                                                      {"SSE4A", "sse4a"},
                                                                      {"POPCNT", "popcnt"},
                                                                      {"AES", "aes"},
                                                                      {"SHA", "sha_ni"},
                                                                      {"GFNI", "gfni"},
                                                                      {"VAES", "vaes"},
                                                                      {"XOP", "xop"},
                                                                      {"TBM", "tbm"},
                                                                      {"RTM", "rtm"},
                                                                      {"WAITPKG", "waitpkg"},
                                                                      {"MOVBE", "movbe"},
                                                                      {"AMD3DNOW", "3dnow"}};

std::string feature_of(std::string_view set) {
  for (const std::string_view size : {"_128N", "_128", "_256", "_512", "_SCALAR", "_KOP"}) {
    if (set.ends_with(size)) set.remove_suffix(size.size());
  }
  const auto* found = std::ranges::find(features, set, &std::pair<std::string_view, std::string_view>::first);
  return found != std::end(features) ? std::string(found->second) : std::string();
}

std::optional<Instruction> decode_x86(const std::string& hex_bytes) {
  const std::vector<Decoded> instructions = decode_all(hex_bytes);
  if (instructions.empty()) return std::nullopt;
  const Decoded& decoded = instructions[0];
  const ZydisMnemonic mnemonic = decoded.info.mnemonic;
  return Instruction{
      decoded.text, feature_of(ZydisISASetGetString(decoded.info.meta.isa_set)),
      mnemonic == ZYDIS_MNEMONIC_UD0 || mnemonic == ZYDIS_MNEMONIC_UD1 || mnemonic == ZYDIS_MNEMONIC_UD2};
}

}  // namespace

const Cpu x86{x86_access, x86_division, decode_x86, 47};

}  // namespace tracegpu::arch
