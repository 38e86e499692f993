#include "common/text/jinja.h"

#include <jinja/lexer.h>
#include <jinja/parser.h>
#include <jinja/runtime.h>
#include <json.h>

#include <ctime>

#include "absl/strings/ascii.h"
#include "common/base/status.h"

namespace canvass {

absl::StatusOr<std::string> RenderJinja(const std::string& source,
                                        const std::string& variables) try {
  const jinja::lexer_result tokens = jinja::lexer().tokenize(source);
  const jinja::program program = jinja::parse_from_tokens(tokens);
  jinja::context context(tokens.source);
  // The engine formats the time in the local zone, so it is given in that zone.
  std::tm date{.tm_hour = 12, .tm_mday = 26, .tm_mon = 6, .tm_year = 124, .tm_isdst = -1};
  context.current_time = std::mktime(&date);
  jinja::global_from_json(context, common_json::parse(variables), /*mark_input=*/false);
  return jinja::runtime::gather_string_parts(jinja::runtime(context).execute(program))
      ->as_string()
      .str();
} catch (const std::exception& error) {
  return Invalid(absl::StripAsciiWhitespace(error.what()));
}

}  // namespace canvass
