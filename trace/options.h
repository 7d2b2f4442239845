// The trace-time settings of one trace.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <axle/detail/arguments.h>
#include <axle/infer.h>
#include <axle/tracing.h>
#include <nlohmann/json_fwd.hpp>

namespace axle::detail {

class Options {
 public:
  // What is given for a key. At most one is not null; the text from --set has no type until it is read.
  struct Given {
    const std::string* text = nullptr;
    const nlohmann::json* json = nullptr;
  };

  static absl::StatusOr<Options> parse(const Settings& settings);

  Given read(std::string_view key);
  std::optional<TypeError> check_all_read() const;
  // Without weights it is the current trace's error.
  bool has_weight(const Call& call, const std::string& path) const;
  // The names of the tensors in --weights, if that is given.
  const std::optional<std::set<std::string>>& weights() const { return weights_; }

 private:
  std::map<std::string, std::string, std::less<>> set_;
  std::shared_ptr<const nlohmann::json> config_;
  std::set<std::string> read_;
  std::optional<std::set<std::string>> weights_;
};

Options& current_options();

}  // namespace axle::detail
