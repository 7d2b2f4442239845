#include "apps/run_folder.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <utility>

#include <axle/runtime/tensor_file.h>
#include <nlohmann/json.hpp>

#include "text/files.h"

namespace app {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Plan, steps, batch, context, rate, seed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Record, plan, text, training, held_back)

namespace {

namespace fs = std::filesystem;

void replace_file(const fs::path& path, const std::string& content) {
  const std::string partial = path.string() + ".partial";
  std::ofstream file(partial, std::ios::binary);
  file << content;
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path.string() + ": " + std::strerror(errno));
  fs::rename(partial, path);
}

std::int64_t read_counter(const std::string& path, const std::string& name) {
  const auto tensors = axle::runtime::read_safetensors(path, {name});
  if (!tensors.ok()) throw std::runtime_error(tensors.status().message());
  std::int64_t count = 0;
  if (!tensors->contains(name) || tensors->at(name).data.size() != sizeof count) {
    throw std::runtime_error(path + " has no counter '" + name + "', so its run cannot be resumed");
  }
  std::memcpy(&count, tensors->at(name).data.data(), sizeof count);
  return count;
}

}  // namespace

RunFolder::RunFolder(fs::path folder, const fs::path& start, const Record& fresh, bool is_writer)
    : record(fresh), folder_(std::move(folder)), is_writer_(is_writer) {
  const bool is_run = exists(folder_ / "run.json");
  if (is_run && fs::exists(weights())) {
    resume(start);
    return;
  }
  if (!is_writer) return;
  if (!is_run && exists(folder_) && !(is_directory(folder_) && is_empty(folder_))) {
    throw std::runtime_error(folder_.string() + " holds something other than a training run; name a new folder");
  }
  create_directories(folder_);
  save_record();
  for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json"}) {
    if (exists(start / name)) replace_file(folder_ / name, text::read_json(start / name).dump(1));
  }
}

void RunFolder::resume(const fs::path& start) {
  const std::uint64_t given_text = record.text;
  try {
    record = text::read_json(folder_ / "run.json");
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error((folder_ / "run.json").string() + ": " + error.what());
  }
  if (record.plan.batch < 1 || record.plan.context < 1 || record.plan.rate < 0) {
    throw std::runtime_error((folder_ / "run.json").string() + " needs a positive batch, context and rate");
  }
  if (text::read_json(folder_ / "config.json") != text::read_json(start / "config.json")) {
    throw std::runtime_error(folder_.string() + " holds a run of another model; name that model, or a new folder");
  }
  if (record.text != given_text) {
    throw std::runtime_error(folder_.string() + " holds a run on another text; name that text, or a new folder");
  }
  skipped = read_counter(weights(), "optim.skipped");
  step = read_counter(weights(), "optim.steps") + skipped;
  // The record is saved first, so it may be ahead.
  for (Losses* losses : {&record.training, &record.held_back}) losses->erase(losses->upper_bound(step), losses->end());
}

void RunFolder::save_record() const { replace_file(folder_ / "run.json", nlohmann::json(record).dump()); }

void RunFolder::save(axle::runtime::Session& session, const std::string& title) const {
  if (!is_writer_) return;
  save_record();
  if (const auto status = session.save(weights()); !status.ok()) throw std::runtime_error(status.message());
  replace_file(picture(), draw_loss_curve(title, record.training, record.held_back));
}

}  // namespace app
