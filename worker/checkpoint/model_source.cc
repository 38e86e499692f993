#include "worker/checkpoint/model_source.h"

#include "common/base/log.h"
#include "common/base/status.h"
#include "common/hub/folder_revision.h"
#include "worker/checkpoint/decision_configs.h"
#include "worker/checkpoint/torch_file.h"

namespace canvass {
namespace {

// Looks for the files that tell a decision checkpoint from a stock model.
class Evidence {
 public:
  explicit Evidence(const ModelFiles& files) : files_(files) {}

  // Empty if there is no such file.
  std::string Path(const std::string& name) {
    const absl::StatusOr<std::string> path = files_.Path(name);
    if (IsUncached(path.status())) {
      unknown_ = true;
    } else if (!absl::IsNotFound(path.status())) {
      status_.Update(path.status());
    }
    return path.value_or("");
  }
  bool Has(const std::string& name) { return !Path(name).empty(); }
  // Null if there is no such file.
  Json Read(const std::string& name) {
    const absl::StatusOr<Json> json = Has(name) ? ReadJsonObject(Path(name)) : Json();
    status_.Update(json.status());
    return json.value_or(Json());
  }

  const absl::Status& status() const { return status_; }
  // Whether an offline cache could not say if there is some file.
  bool unknown() const { return unknown_; }

 private:
  const ModelFiles& files_;
  absl::Status status_;
  bool unknown_ = false;
};

// The name of a family that is not read, or nothing.
std::string UnreadFamily(Evidence& evidence) {
  if (evidence.Has("joint_head_config.json")) return "Clef";
  if (evidence.Has("decision.json") && evidence.Has("decision_template.jinja")) return "Nemotron";
  if (evidence.Has("readout.json")) return "Base Labs with no modeling_overrides in config.json";
  const Json config = evidence.Read("decision_config.json");
  if (config.is_null()) return "";
  if (config.contains("letter_token_ids")) return "StartLux or a similar family";
  return config.contains("codes") ? "d3 or pplx-decider" : "an unknown family";
}

}  // namespace

absl::StatusOr<ModelSource> ModelSource::Open(const std::string& model) {
  CANVASS_ASSIGN_OR_RETURN(const ModelFiles files,
                           ModelFiles::Open(model, HubOptions::FromEnvironment()));
  ModelSource source(files);
  CANVASS_RETURN_IF_ERROR(source.Recognise());
  return source;
}

absl::Status ModelSource::Recognise() {
  Evidence evidence(own_);
  if (const std::string head = evidence.Path("head.pt"); !head.empty()) return ReadKev(head);
  const Json config = evidence.Read("config.json");
  absl::StatusOr<Json> format = Json();
  if (!BaseLabsOverrides(config).is_null()) {
    family_ = "Base Labs";
    format = Within("config.json", BaseLabsFormat(config, evidence.Read("readout.json")));
  } else if (const Json decider = evidence.Read("decider_config.json"); !decider.is_null()) {
    family_ = "decider";
    format = Within("decider_config.json", DeciderFormat(decider));
  } else if (evidence.Has("serve_config.json") && evidence.Has("h2o_lightning_shim.py")) {
    family_ = "H2O-Lightning";
    format = Within("serve_config.json", H2oFormat(evidence.Read("serve_config.json")));
  } else if (const std::string unread = UnreadFamily(evidence); !unread.empty()) {
    return Invalid(name(), " is a decision checkpoint of ", unread,
                   ", which Canvass does not read; as a stock model it would give worse answers");
  }
  CANVASS_RETURN_IF_ERROR(evidence.status());
  CANVASS_RETURN_IF_ERROR(Within(name(), format.status()));
  if (!family_.empty()) decision_format_ = format->dump();
  if (family_.empty() && evidence.unknown()) {
    Log("taking ", name(), " for a stock model; `canvass fetch`, run online, would make sure");
  }
  return absl::OkStatus();
}

absl::Status ModelSource::ReadKev(const std::string& head_path) {
  CANVASS_ASSIGN_OR_RETURN(const TorchFile head, ReadTorchFile(head_path));
  const absl::StatusOr<std::string> config = own_.Path("adapter_config.json");
  if (!absl::IsNotFound(config.status())) CANVASS_RETURN_IF_ERROR(config.status());
  CANVASS_ASSIGN_OR_RETURN(const Json format, Within(head_path, KevFormat(head, config.ok())));
  family_ = "Kev";
  decision_format_ = format.dump();
  extra_weights_ = {"head.pt"};
  if (!config.ok()) return absl::OkStatus();

  extra_weights_.emplace_back("adapter_model.safetensors");
  const Json& revision = Member(head.scalars, "base_revision");
  const std::string base = Member(head.scalars, "base").get<std::string>() +
                           (revision.is_string() ? "@" + revision.get<std::string>() : "");
  CANVASS_ASSIGN_OR_RETURN(base_, Within("the base model of " + name(),
                                         ModelFiles::Open(base, HubOptions::FromEnvironment())));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> ModelSource::WeightPaths() const {
  CANVASS_ASSIGN_OR_RETURN(std::vector<std::string> paths, base_.WeightPaths());
  for (const std::string& file : extra_weights_) {
    CANVASS_ASSIGN_OR_RETURN(paths.emplace_back(), own_.Path(file));
  }
  return paths;
}

absl::StatusOr<std::string> ModelSource::Revision() const {
  if (extra_weights_.empty() || !own_.is_folder()) return own_.Revision();
  CANVASS_ASSIGN_OR_RETURN(const std::string base, base_.Revision());
  CANVASS_ASSIGN_OR_RETURN(const std::vector<std::string> paths, WeightPaths());
  return FolderRevision(base, std::span(paths).last(extra_weights_.size()));
}

}  // namespace canvass
