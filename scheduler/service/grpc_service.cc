#include "scheduler/service/grpc_service.h"

#include "common/base/status.h"
#include "scheduler/service/sizes.h"

namespace canvass {
namespace {

// `run` takes a call, the request, the response and a way to stream.
template <typename Request, typename Response, typename Run>
RpcMethod Method(FrontDoor& door, const char* name, Run run) {
  return {name, [&door, name, run](const std::shared_ptr<RpcCall>& rpc) {
            const auto messages = std::make_shared<std::pair<Request, Response>>();
            const auto handle = [rpc, messages, run](Call& call,
                                                     const std::string& body) -> absl::Status {
              CANVASS_ASSIGN_OR_RETURN(const int64_t bytes,
                                       MessageMemory(body, *Request::descriptor()));
              CANVASS_RETURN_IF_ERROR(call.TakeMemory(bytes));
              if (!messages->first.ParseFromString(body)) return Unparsable();
              return run(call, messages->first, messages->second,
                         [rpc](const google::protobuf::Message& part) {
                           rpc->Write(part.SerializeAsString());
                         });
            };
            door.Serve(name, rpc, handle, [rpc, messages](const absl::Status& status) {
              rpc->Finish(status, status.ok() ? messages->second.SerializeAsString() : "");
            });
          }};
}

}  // namespace

std::vector<RpcMethod> PublicMethods(FrontDoor& door, Answerer& answerer) {
  const auto unary = [&](auto method) {
    return
        [&answerer, method](Call& call, const auto& request, auto& response, const auto& /*emit*/) {
          return (answerer.*method)(call, request, response);
        };
  };
  const auto answer = [&answerer](Call& call, const auto& request, auto& response,
                                  const auto& /*emit*/) {
    return answerer.Answer(call, request, response);
  };
  using namespace v1;
  return {Method<AnswerRequest, AnswerResponse>(door, "Answer", answer),
          Method<AnswerRequest, AnswerResponse>(door, "AnswerStream",
                                                std::bind_front(&Answerer::Answer, &answerer)),
          Method<AnswerBatchRequest, AnswerBatchResponse>(door, "AnswerBatch",
                                                          unary(&Answerer::AnswerBatch)),
          Method<GenerateRequest, GenerateResponse>(
              door, "Generate", std::bind_front(&Answerer::Generate, &answerer)),
          Method<AnswerRequest, CountTokensResponse>(door, "CountTokens",
                                                     unary(&Answerer::CountTokens)),
          Method<AnswerRequest, ShowPromptsResponse>(door, "ShowPrompts",
                                                     unary(&Answerer::ShowPrompts)),
          Method<GetProfilesRequest, GetProfilesResponse>(door, "GetProfiles",
                                                          unary(&Answerer::GetProfiles)),
          Method<ListModelsRequest, ListModelsResponse>(door, "ListModels",
                                                        unary(&Answerer::ListModels))};
}

}  // namespace canvass
