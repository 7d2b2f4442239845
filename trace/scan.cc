// Records a scan.
#include <axle/scan.h>

#include <array>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>

#include "recorder.h"

namespace axle::detail {

OpenScan::OpenScan(const Call& call, std::string_view axis, const std::vector<Value>& xs, const ScanOptions& options)
    : call_(call), along_{std::string(axis), 1} {
  Recorder& recorder = current_recorder();
  if (xs.empty()) {
    recorder.fail(call, {ErrorKind::InvalidArgument, "there is nothing to run along; to count steps, pass an iota"});
  } else {
    along_ = record::dim(call, xs.front(), axis);
  }
  for (const Value other : xs) recorder.passes(call, infer_scan_step(other.type(), along_));
  position_ = recorder.open_loop(call, along_, options.reverse);
}

OpenScan::~OpenScan() { current_recorder().close_loop(position_); }

Value OpenScan::carry(Value first) {
  return carries_.emplace_back(
      current_recorder().add(call_, graph::Carry{}, std::array{first, position_}, first.type()));
}

Value OpenScan::step(Value xs) const {
  return current_recorder().add(call_, graph::Gather{along_.name}, std::array{xs, position_},
                                infer_scan_step(xs.type(), along_));
}

std::vector<Value> OpenScan::close(const std::vector<Value>& nexts, const std::vector<Value>& ys) {
  Recorder& recorder = current_recorder();
  std::vector<Value> results(carries_.size() + ys.size());
  if (nexts.size() != carries_.size()) {
    recorder.fail(call_,
                  {ErrorKind::InvalidArgument, absl::StrCat("the body takes ", carries_.size(), " carries and gives ",
                                                            nexts.size(), "; give one for each")});
    return results;
  }
  std::vector<Value> operands = {position_};
  for (const std::vector<Value>& part : {carries_, nexts, ys})
    operands.insert(operands.end(), part.begin(), part.end());
  const Value scan = recorder.add(call_, graph::Scan{carries_.size()}, operands, TensorType{});
  if (!recorder.accepts(call_, {&scan, 1})) return results;

  for (std::size_t i = 0; i < carries_.size(); ++i) {
    const graph::NodeId carry = Recorder::node_of(carries_[i]);
    recorder.graph().nodes[carry].op = graph::Carry{Recorder::node_of(nexts[i])};
    results[i] = recorder.add(call_, graph::ScanResult{i, carry}, {&scan, 1},
                              infer_scan_carry(carries_[i].type(), nexts[i].type()));
  }
  for (std::size_t i = carries_.size(); const Value y : ys) {
    results[i] =
        recorder.add(call_, graph::ScanResult{i, Recorder::node_of(y)}, {&scan, 1}, infer_scan_stack(y.type(), along_));
    ++i;
  }
  return results;
}

}  // namespace axle::detail
