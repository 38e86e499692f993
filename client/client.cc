#include "client/client.h"

#include <grpcpp/channel.h>

#include "common/base/program.h"
#include "scheduler/dispatch/aliases.h"

namespace canvass {

absl::Status Client::Open(const ClientOptions& options, const std::string& named) {
  StopDescriptor();
  if (options.server.empty()) {
    ClusterOptions cluster = options.cluster;
    if (options.cluster.worker.model.empty() && !MeansDefaultModel(named))
      cluster.worker.model = named;
    cluster.scheduler.log_requests = "none";
    cluster.scheduler.server.drain_seconds = 0;
    CANVASS_RETURN_IF_ERROR(supervisor_.Start(cluster));
    address_ = supervisor_.address();  // It has only the one model, and names a folder differently.
  } else {
    address_ = options.server;
    model_ = options.cluster.worker.model.empty() ? named : options.cluster.worker.model;
  }
  CANVASS_ASSIGN_OR_RETURN(
      dialer_, Dialer::Create(options.server.empty() ? ClientSettings() : options.connection));
  stub_ = v1::Canvass::NewStub(dialer_.Connect(address_));
  return absl::OkStatus();
}

absl::Status Client::Run(absl::FunctionRef<grpc::Status(grpc::ClientContext&)> call) {
  grpc::ClientContext context;
  dialer_.Sign(context);
  {
    const std::scoped_lock lock(mutex_);
    if (cancelled_) return absl::CancelledError("interrupted");
    calls_.insert(&context);
  }
  absl::Status status = FromGrpc(call(context), context);
  const std::scoped_lock lock(mutex_);
  calls_.erase(&context);
  if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) return status;
  if (cancelled_) return absl::CancelledError("interrupted");
  return absl::UnavailableError(absl::StrCat("no answer from ", address_, ": ", status.message()));
}

absl::Status Client::Generate(const v1::GenerateRequest& request,
                              absl::FunctionRef<absl::Status(const v1::GenerateResponse&)> take) {
  absl::Status taken;
  const absl::Status called = Run([&](grpc::ClientContext& context) {
    const auto reader = stub_->Generate(&context, request);
    for (v1::GenerateResponse part; taken.ok() && reader->Read(&part);) taken = take(part);
    if (!taken.ok()) context.TryCancel();
    return reader->Finish();
  });
  return taken.ok() ? called : taken;
}

void Client::Cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  for (grpc::ClientContext* context : calls_) context->TryCancel();
}

void Client::Tend() {
  if (WaitForStop(std::chrono::milliseconds(0))) return Cancel();
  supervisor_.Tend();
}

}  // namespace canvass
