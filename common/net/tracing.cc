#include "common/net/tracing.h"

#include <opentelemetry/exporters/otlp/otlp_http_exporter_factory.h>
#include <opentelemetry/sdk/common/global_log_handler.h>
#include <opentelemetry/sdk/trace/batch_span_processor_factory.h>
#include <opentelemetry/sdk/trace/batch_span_processor_options.h>
#include <opentelemetry/sdk/trace/samplers/always_on_factory.h>
#include <opentelemetry/sdk/trace/samplers/parent_factory.h>
#include <opentelemetry/sdk/trace/tracer_provider.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>

#include <array>
#include <cstdlib>

namespace canvass {
namespace {

namespace otel = opentelemetry;
namespace sdk = opentelemetry::sdk;

// It is set before any server starts, and null if nothing is exported.
std::unique_ptr<sdk::trace::TracerProvider> provider;

bool IsSet(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

// The library's own handler writes to standard output, where a command's results go.
struct LogHandler final : sdk::common::internal_log::LogHandler {
  void Handle(sdk::common::internal_log::LogLevel /*level*/, const char* /*file*/, int /*line*/,
              const char* message, const sdk::common::AttributeMap& /*more*/) noexcept override {
    LogEvent("tracing failed", {{"error", message == nullptr ? "" : message}});
  }
};

struct Header final : otel::context::propagation::TextMapCarrier {
  otel::nostd::string_view Get(otel::nostd::string_view key) const noexcept override {
    return key == "traceparent" ? otel::nostd::string_view(value) : "";
  }
  void Set(otel::nostd::string_view key, otel::nostd::string_view text) noexcept override {
    if (key == "traceparent") value.assign(text.data(), text.size());
  }

  std::string value;
};

}  // namespace

Tracing::Tracing(const char* service) {
  if (!IsSet("OTEL_EXPORTER_OTLP_ENDPOINT") && !IsSet("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")) return;
  sdk::common::internal_log::GlobalLogHandler::SetLogHandler(
      otel::nostd::shared_ptr<sdk::common::internal_log::LogHandler>(new LogHandler));
  sdk::resource::ResourceAttributes attributes;
  if (!IsSet("OTEL_SERVICE_NAME")) attributes.SetAttribute("service.name", service);
  provider = std::make_unique<sdk::trace::TracerProvider>(
      sdk::trace::BatchSpanProcessorFactory::Create(
          otel::exporter::otlp::OtlpHttpExporterFactory::Create(), {}),
      sdk::resource::Resource::Create(attributes),
      sdk::trace::ParentBasedSamplerFactory::Create(sdk::trace::AlwaysOnSamplerFactory::Create()));
}

Tracing::~Tracing() { provider = nullptr; }

struct Span::State {
  otel::nostd::shared_ptr<otel::trace::Span> span;
};

Span::Span(std::string_view name, std::string_view traceparent) {
  if (provider == nullptr && traceparent.empty()) return;
  Header header;
  header.value = traceparent;
  otel::context::Context none;
  state_ = std::make_unique<State>(
      otel::trace::GetSpan(otel::trace::propagation::HttpTraceContext().Extract(header, none)));
  if (provider == nullptr) return;
  otel::trace::StartSpanOptions options;
  options.parent = state_->span->GetContext();
  options.kind = otel::trace::SpanKind::kServer;
  state_->span = provider->GetTracer("canvass")->StartSpan({name.data(), name.size()}, options);
}

Span::~Span() = default;

std::string Span::traceparent() const {
  if (state_ == nullptr) return "";
  Header header;
  otel::context::Context none;
  otel::trace::propagation::HttpTraceContext().Inject(header,
                                                      otel::trace::SetSpan(none, state_->span));
  return header.value;
}

void Span::End(const absl::Status& status, LogFields& fields) {
  if (state_ == nullptr) return;
  otel::trace::Span& span = *state_->span;
  for (const auto& [key, value] : fields) {
    std::visit([&](const auto& one) { span.SetAttribute(absl::StrCat("canvass.", key), one); },
               value);
  }
  if (!status.ok())
    span.SetStatus(otel::trace::StatusCode::kError, absl::StatusCodeToString(status.code()));
  span.End();
  if (!span.GetContext().IsValid()) return;
  std::array<char, size_t{2} * otel::trace::TraceId::kSize> id{};
  span.GetContext().trace_id().ToLowerBase16({id.data(), id.size()});
  fields.emplace_back("trace_id", std::string(id.begin(), id.end()));
}

}  // namespace canvass
