#include "common/text/splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <string>

#include "absl/strings/str_replace.h"
#include "common/base/status.h"

namespace canvass {
namespace {

std::string ErrorText(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

PCRE2_SPTR Units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

Splitter::Splitter(pcre2_code* code, bool keeps_gaps)
    : code_(code, pcre2_code_free), keeps_gaps_(keeps_gaps) {}

absl::StatusOr<Splitter> Splitter::Create(std::string_view pattern, bool keeps_gaps) {
  // PCRE2 counts U+180E as \s; Unicode and the `tokenizers` library do not.
  const std::string translated = absl::StrReplaceAll(
      pattern,
      {{R"(\\)", R"(\\)"}, {R"(\s)", R"(\p{White_Space})"}, {R"(\S)", R"(\P{White_Space})"}});
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(Units(translated), translated.size(), PCRE2_UTF | PCRE2_UCP,
                                   &error, &offset, nullptr);
  if (code == nullptr) return Invalid("bad split pattern: ", ErrorText(error));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where this fails, the interpreter runs.
  return Splitter(code, keeps_gaps);
}

absl::Status Splitter::Split(std::vector<std::string_view>& pieces) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string_view> result;
  for (const std::string_view piece : pieces) {
    size_t done = 0;
    while (done < piece.size()) {
      const int found = pcre2_match(code_.get(), Units(piece), piece.size(), done,
                                    PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
      if (found == PCRE2_ERROR_NOMATCH) break;
      if (found < 0) return Invalid("the text cannot be split into words: ", ErrorText(found));
      if (keeps_gaps_ && bounds[0] > done) result.push_back(piece.substr(done, bounds[0] - done));
      result.push_back(piece.substr(bounds[0], bounds[1] - bounds[0]));
      done = bounds[1];
    }
    if (keeps_gaps_ && done < piece.size()) result.push_back(piece.substr(done));
  }
  pieces = std::move(result);
  return absl::OkStatus();
}

}  // namespace canvass
