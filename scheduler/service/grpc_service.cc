#include "scheduler/service/grpc_service.h"

#include "canvass/v1/canvass.grpc.pb.h"
#include "common/status.h"

namespace canvass {
namespace {

class CanvassService final : public v1::Canvass::Service {
 public:
  CanvassService(FrontDoor& door, Answerer& answerer) : door_(door), answerer_(answerer) {}

  grpc::Status Answer(grpc::ServerContext* context, const v1::AnswerRequest* request,
                      v1::AnswerResponse* response) override {
    return Serve("Answer", *context,
                 [&](Call& call) { return answerer_.Answer(call, *request, *response); });
  }

  grpc::Status AnswerStream(grpc::ServerContext* context, const v1::AnswerRequest* request,
                            grpc::ServerWriter<v1::AnswerResponse>* writer) override {
    return Serve("AnswerStream", *context, [&](Call& call) {
      const Answerer::Emit emit = [writer](const v1::AnswerResponse& part) { writer->Write(part); };
      v1::AnswerResponse last;
      CANVASS_RETURN_IF_ERROR(answerer_.Answer(call, *request, last, emit));
      emit(last);
      return absl::OkStatus();
    });
  }

  grpc::Status AnswerBatch(grpc::ServerContext* context, const v1::AnswerBatchRequest* request,
                           v1::AnswerBatchResponse* response) override {
    return Serve("AnswerBatch", *context,
                 [&](Call& call) { return answerer_.AnswerBatch(call, *request, *response); });
  }

  grpc::Status Generate(grpc::ServerContext* context, const v1::GenerateRequest* request,
                        grpc::ServerWriter<v1::GenerateResponse>* writer) override {
    return Serve("Generate", *context, [&](Call& call) {
      const auto emit = [writer](const v1::GenerateResponse& part) { writer->Write(part); };
      v1::GenerateResponse last;
      CANVASS_RETURN_IF_ERROR(answerer_.Generate(call, *request, last, emit));
      emit(last);
      return absl::OkStatus();
    });
  }

  grpc::Status CountTokens(grpc::ServerContext* context, const v1::AnswerRequest* request,
                           v1::CountTokensResponse* response) override {
    return Serve("CountTokens", *context,
                 [&](Call& call) { return answerer_.CountTokens(call, *request, *response); });
  }

  grpc::Status ShowPrompts(grpc::ServerContext* context, const v1::AnswerRequest* request,
                           v1::ShowPromptsResponse* response) override {
    return Serve("ShowPrompts", *context,
                 [&](Call& call) { return answerer_.ShowPrompts(call, *request, *response); });
  }

  grpc::Status GetProfiles(grpc::ServerContext* context, const v1::GetProfilesRequest* request,
                           v1::GetProfilesResponse* response) override {
    return Serve("GetProfiles", *context,
                 [&](Call& /*call*/) { return answerer_.GetProfiles(*request, *response); });
  }

  grpc::Status ListModels(grpc::ServerContext* context, const v1::ListModelsRequest* /*request*/,
                          v1::ListModelsResponse* response) override {
    return Serve("ListModels", *context, [&](Call& /*call*/) {
      answerer_.ListModels(*response);
      return absl::OkStatus();
    });
  }

 private:
  grpc::Status Serve(const char* method, grpc::ServerContext& context,
                     absl::FunctionRef<absl::Status(Call&)> body) {
    std::mutex
        asking;  // The states of a batch ask from several threads, which gRPC does not allow for.
    Caller caller{.request_id = NewRequestId(), .gone = [&] {
                    const std::scoped_lock lock(asking);
                    return context.IsCancelled();
                  }};
    if (const auto left = context.deadline() - std::chrono::system_clock::now();
        left < std::chrono::years(1)) {
      caller.deadline = Clock::now() + left;
    }
    context.AddTrailingMetadata("x-request-id", caller.request_id);
    return ToGrpc(door_.Serve(method, std::move(caller), Authorization(context), body), context);
  }

  FrontDoor& door_;
  Answerer& answerer_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeGrpcService(FrontDoor& door, Answerer& answerer) {
  return std::make_shared<CanvassService>(door, answerer);
}

}  // namespace canvass
