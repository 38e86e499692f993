// Asks three questions over gRPC.
#include <grpcpp/create_channel.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "canvass/v1/canvass.grpc.pb.h"

namespace v1 = canvass::v1;

std::string Variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

v1::Question& AddQuestion(v1::AnswerRequest& request, const char* id, const char* instructions) {
  v1::Question& question = *request.add_questions();
  question.set_id(id);
  question.mutable_instructions()->set_text(instructions);
  return question;
}

int main() {
  v1::AnswerRequest request;
  request.mutable_state()->set_text("I was charged twice. Please refund one charge.");
  AddQuestion(request, "refund", "Is this about a refund?").mutable_yes_no();
  auto& team = *AddQuestion(request, "team", "Which team should handle it?").mutable_choice();
  for (const char* name : {"billing", "shipping"}) team.add_options()->set_name(name);
  auto& anger = *AddQuestion(request, "anger", "How angry is the writer?").mutable_score();
  for (const char* level : {"calm", "annoyed", "furious"}) anger.add_levels()->set_text(level);

  const auto stub = v1::Canvass::NewStub(grpc::CreateChannel(
      Variable("CANVASS_SERVER", "127.0.0.1:50051"), grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(1));
  context.AddMetadata("authorization", "Bearer " + Variable("CANVASS_API_KEY", ""));
  v1::AnswerResponse reply;
  if (const grpc::Status status = stub->Answer(&context, request, &reply); !status.ok()) {
    std::fprintf(stderr, "%s\n", status.error_message().c_str());
    return 1;
  }

  std::printf("refund: %.4f\n", reply.answers(0).yes_no().probability());
  std::printf("team: %s\n", reply.answers(1).choice().choice().c_str());
  std::printf("anger: %.4f\n", reply.answers(2).score().score());
}
