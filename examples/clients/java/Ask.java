import canvass.v1.CanvassGrpc;
import canvass.v1.CanvassOuterClass.*;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.stub.MetadataUtils;
import java.util.concurrent.TimeUnit;

/** Asks three questions over gRPC. docs/clients.md says how to generate canvass.v1. */
public class Ask {
  static Content text(String text) {
    return Content.newBuilder().setText(text).build();
  }

  static Question.Builder question(String id, String instructions) {
    return Question.newBuilder().setId(id).setInstructions(text(instructions));
  }

  public static void main(String[] arguments) {
    var teams = ChoiceQuestion.newBuilder()
        .addOptions(ChoiceOption.newBuilder().setName("billing"))
        .addOptions(ChoiceOption.newBuilder().setName("shipping"));
    var moods = ScoreQuestion.newBuilder()
        .addLevels(text("calm")).addLevels(text("annoyed")).addLevels(text("furious"));
    AnswerRequest request = AnswerRequest.newBuilder()
        .setState(text("I was charged twice. Please refund one charge."))
        .addQuestions(question("refund", "Is this about a refund?").setYesNo(YesNoQuestion.newBuilder()))
        .addQuestions(question("team", "Which team should handle it?").setChoice(teams))
        .addQuestions(question("anger", "How angry is the writer?").setScore(moods))
        .build();

    var headers = new Metadata();
    headers.put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER),
        "Bearer " + System.getenv().getOrDefault("CANVASS_API_KEY", ""));
    String server = System.getenv().getOrDefault("CANVASS_SERVER", "127.0.0.1:50051");
    ManagedChannel channel = ManagedChannelBuilder.forTarget(server).usePlaintext().build();
    try {
      AnswerResponse reply = CanvassGrpc.newBlockingStub(channel)
          .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers))
          .withDeadlineAfter(1, TimeUnit.MINUTES)
          .answer(request);
      System.out.printf("refund: %.4f%n", reply.getAnswers(0).getYesNo().getProbability());
      System.out.printf("team: %s%n", reply.getAnswers(1).getChoice().getChoice());
      System.out.printf("anger: %.4f%n", reply.getAnswers(2).getScore().getScore());
    } finally {
      channel.shutdownNow();
    }
  }
}
