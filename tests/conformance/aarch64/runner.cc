// The far end of foreign.cc. Each line of input is a request, and each line of output is its error, or is empty.
//
//   open NAME FOLDER      loads model.so and weights.safetensors
//   call FUNCTION FOLDER  reads inputs.safetensors and writes outputs.safetensors, whose tensors are numbered
//   close - FOLDER
#include <dlfcn.h>

#include <iomanip>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include <axle/runtime/session.h>
#include <axle/runtime/tensor_file.h>

namespace {

using namespace axle::runtime;

struct Opened {
  const AxleProgram* program;
  Session session;
};

class Runner {
 public:
  std::string open(const std::string& name, const std::string& folder) {
    void* library = dlopen((folder + "/model.so").c_str(), RTLD_NOW);
    if (library == nullptr) return dlerror();  // NOLINT(concurrency-mt-unsafe)
    const auto* program = static_cast<const AxleProgram*>(dlsym(library, (name + "_program").c_str()));
    const std::string weights = folder + "/weights.safetensors";
    const auto names = list_safetensors(weights);
    if (!names.ok()) return names.status().message();
    const auto model = names->empty() ? Model::load(*program) : Model::load(*program, weights);
    if (!model.ok()) return model.status().message();
    AxleSessionOptions options = {};
    options.threads = 3;
    auto session = Session::create(*model, options);
    if (!session.ok()) return session.status().message();
    opened_.emplace(folder, Opened{program, *std::move(session)});
    return "";
  }

  std::string call(int function, const std::string& folder) {
    auto& [program, session] = opened_.at(folder);
    const auto inputs = read_safetensors(folder + "/inputs.safetensors");
    if (!inputs.ok()) return inputs.status().message();
    std::vector<AxleTensor> arguments;
    arguments.reserve(inputs->size());
    for (std::size_t i = 0; i < inputs->size(); ++i) arguments.push_back(inputs->at(std::to_string(i)).tensor());
    const auto blank = make_outputs(*program, function, arguments, session.get());
    if (!blank.ok()) return blank.status().message();
    HostTensors outputs;
    for (const HostTensor& output : *blank) {
      arguments.push_back(outputs.emplace(std::to_string(outputs.size()), output).first->second.tensor());
    }
    if (const Status status = session.call_host(function, arguments); !status.ok()) return status.message();
    const Status status = write_safetensors(folder + "/outputs.safetensors", outputs);
    return status.ok() ? "" : status.message();
  }

  std::string close(const std::string& folder) {
    opened_.erase(folder);
    return "";
  }

 private:
  std::map<std::string, Opened> opened_;
};

}  // namespace

int main() {
  Runner runner;
  for (std::string verb, argument, folder; std::cin >> verb >> argument >> std::quoted(folder);) {
    std::cout << (verb == "open"   ? runner.open(argument, folder)
                  : verb == "call" ? runner.call(std::stoi(argument), folder)
                                   : runner.close(folder))
              << '\n'
              << std::flush;
  }
}
