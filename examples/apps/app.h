// What the applications share: their first arguments, their way of failing, and opening a model.
#pragma once

#include <exception>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <string>

#include <axle/ranks.h>
#include <axle/runtime/array.h>
#include <CLI/CLI.hpp>

namespace app {

using axle::f32;
using axle::i32;
using axle::i64;
using axle::runtime::Array;
using axle::runtime::View;

inline void require(const axle::runtime::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

class CommandLine : public CLI::App {
 public:
  explicit CommandLine(const std::string& purpose) : CLI::App(purpose) {
    option_defaults()->always_capture_default();
    add_option("checkpoint", checkpoint, "The model's folder")->required()->check(CLI::ExistingDirectory);
    add_option("--threads", options_.threads, "CPU threads; 0 is all")->check(CLI::Range(0, 1024));
  }

  // Parses the arguments, calls `body`, and gives the exit status.
  int run(int argc, char** argv, const std::function<void()>& body) {
    try {
      parse(argc, argv);
      body();
      if (!std::cout.flush()) throw std::runtime_error("cannot write the output");
      return 0;
    } catch (const CLI::ParseError& error) {
      return exit(error) == 0 ? 0 : 1;
    } catch (const std::exception& error) {
      std::cerr << std::string(error.what()) + '\n';
      return 1;
    }
  }

  template <class Model, class Session>
  Session open() const {
    return open<Model, Session>(checkpoint);
  }

  template <class Model, class Session>
  Session open(const std::string& path, const AxleRanks* ranks = nullptr) const {
    AxleModelOptions files = {};
    files.path = path.c_str();
    return open<Model, Session>(files, ranks);
  }

  template <class Model, class Session>
  Session open(AxleModelOptions weights, const AxleRanks* ranks = nullptr) const {
    weights.threads = options_.threads;
    if (ranks != nullptr) weights.cuda_device = ranks->cuda_device;
    const auto model = Model::load(weights);
    require(model.status());
    AxleSessionOptions options = options_;
    options.ranks = ranks;
    auto session = Session::create(*model, options);
    require(session.status());
    return *std::move(session);
  }

  std::string checkpoint;

 private:
  AxleSessionOptions options_ = {};
};

}  // namespace app
