// Where a training run keeps its results: a checkpoint as `transformers` reads it, run.json and loss.svg.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <axle/runtime/session.h>

#include "apps/loss_curve.h"

namespace app {

struct Plan {
  std::int32_t steps = 0;
  std::int64_t batch = 0;
  std::int64_t context = 0;
  float rate = 0;
  std::uint64_t seed = 0;
};

// What run.json holds.
struct Record {
  Plan plan;
  // The corpus's fingerprint.
  std::uint64_t text = 0;
  Losses training;
  Losses held_back;
};

class RunFolder {
 public:
  // Opens the run that is there, which must be of the same text and model as `fresh` and the checkpoint `start`.
  // A folder that is absent or empty begins with those, and any other is refused.
  // Of several processes that share a run, one is its writer, and the others only read it.
  RunFolder(std::filesystem::path folder, const std::filesystem::path& start, const Record& fresh, bool is_writer);

  std::string weights() const { return folder_ / "model.safetensors"; }
  std::string picture() const { return folder_ / "loss.svg"; }

  // However it is interrupted, the folder stays fit to resume from.
  void save(axle::runtime::Session& session, const std::string& title) const;

  Record record;
  // The steps so far, and those among them that changed nothing.
  std::int64_t step = 0;
  std::int64_t skipped = 0;

 private:
  void resume(const std::filesystem::path& start);
  void save_record() const;

  std::filesystem::path folder_;
  bool is_writer_;
};

}  // namespace app
