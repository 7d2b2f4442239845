// axle compile: the object, its header, the runtime beside them, and on request a shared library of all three.
#include <filesystem>

#include "tools/command/commands.h"
#include "tools/command/failure.h"
#include "tools/command/header.h"
#include "tools/command/model.h"
#include "tools/command/ranks.h"
#include "tools/command/system.h"

namespace axle::command {
namespace {

namespace fs = std::filesystem;

fs::path runtime_library() { return axle_prefix() / "lib/libaxle_runtime.a"; }

void copy_runtime(const fs::path& out) {
  write_file(out / runtime_library().filename(), read_file(runtime_library()));
  for (const char* header : {AXLE_RUNTIME_HEADERS}) {
    fs::create_directories((out / header).parent_path());
    write_file(out / header, read_file(axle_prefix() / "include" / header));
  }
}

void link_library(const fs::path& out, const std::string& name) {
  const TemporaryFolder scratch;
  write_file(scratch / "exports",
             absl::StrCat("{ global: ", name, "_program; axle_*; extern \"C++\" { axle::runtime::*; }; local: *; };"));
  const std::string library = "lib" + name + ".so";
  run_cxx({"-shared", "-pthread", "-o", fs::absolute(out / library), "-Wl,-soname," + library, "-Xlinker",
           "--version-script=" + (scratch / "exports").string(),
           absl::StrCat("-Wl,--defsym=", library_program_symbol, "=", name, "_program"), "-Wl,--whole-archive",
           runtime_library(), "-Wl,--no-whole-archive"},
          {out / (name + ".o")});
}

void write_depfile(const Flags& flags, const fs::path& object) {
  write_file(flags.depfile, "");
  if (kind_of_model(flags) != ModelKind::source) return;
  std::vector<std::string> words = source_flags();
  words.insert(words.end(), {"-MM", "-MQ", object});
  run_cxx(words, flags.files, flags.depfile);
}

}  // namespace

void compile(const Flags& flags) {
  if (is_cross_compiling(flags) && (flags.shared || !flags.no_runtime)) {
    fail("--cpu names another architecture, for which there is no runtime here: give --no-runtime and not --shared, ",
         "and build the runtime with a cross compiler and -DAXLE_RUNTIME_ONLY=ON");
  }
  const lower::Module module = read_module(flags);
  lower::Options options = compiler_options(flags);
  if (options.target == AXLE_CPU && options.cpu_variants.empty()) options.cpu_variants = lower::all_cpu_variants();
  const std::string object = value_of(module.compile(options));

  const fs::path out = flags.out;
  std::error_code error;
  fs::create_directories(out, error);
  if (error) fail("cannot create the folder ", flags.out, ": ", error.message());
  const std::string name = module.signature().name;
  write_file(out / (name + ".o"), object);
  write_file(out / (name + ".h"), generate_header(*value_of(module.signature(options)), options.target));
  if (!flags.no_runtime) copy_runtime(out);
  if (!flags.no_runtime && !flags.shard.empty() && fs::exists(mpi_library()))
    write_file(out / mpi_library().filename(), read_file(mpi_library()));
  if (flags.shared) link_library(out, name);
  if (!flags.depfile.empty()) write_depfile(flags, out / (name + ".o"));
}

}  // namespace axle::command
