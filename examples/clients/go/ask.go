// Asks three questions over gRPC. docs/clients.md says how to generate the rest of this package.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

func text(s string) *Content { return &Content{Kind: &Content_Text{Text: s}} }

func main() {
	teams := &ChoiceQuestion{Options: []*ChoiceOption{{Name: "billing"}, {Name: "shipping"}}}
	moods := &ScoreQuestion{Levels: []*Content{text("calm"), text("annoyed"), text("furious")}}
	request := &AnswerRequest{
		State: text("I was charged twice. Please refund one charge."),
		Questions: []*Question{
			{Id: "refund", Instructions: text("Is this about a refund?"), Kind: &Question_YesNo{YesNo: &YesNoQuestion{}}},
			{Id: "team", Instructions: text("Which team should handle it?"), Kind: &Question_Choice{Choice: teams}},
			{Id: "anger", Instructions: text("How angry is the writer?"), Kind: &Question_Score{Score: moods}},
		},
	}

	server := os.Getenv("CANVASS_SERVER")
	if server == "" {
		server = "127.0.0.1:50051"
	}
	connection, err := grpc.Dial(server, grpc.WithInsecure())
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+os.Getenv("CANVASS_API_KEY"))
	reply, err := NewCanvassClient(connection).Answer(ctx, request)
	if err != nil {
		log.Fatal(err)
	}

	fmt.Printf("refund: %.4f\n", reply.Answers[0].GetYesNo().Probability)
	fmt.Printf("team: %s\n", reply.Answers[1].GetChoice().Choice)
	fmt.Printf("anger: %.4f\n", reply.Answers[2].GetScore().Score)
}
