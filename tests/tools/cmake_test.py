"""Projects outside the tree: with an installation, with only its runtime, and by FetchContent; and the packages."""

import json
import os
import re
import shutil
import tarfile
import unittest

from harness import BUILD, COUNTER, ROOT, Case

PROJECT = """cmake_minimum_required(VERSION 4.4)
project(outside C)
find_package(axle 0.1 REQUIRED)
axle_add_model(answer SOURCES model.cc TARGET cpu PRECISION f32 CONFIG config.json WEIGHTS "w [1]" SET tens=4)
axle_add_model(counter SOURCES counter.mlir CPU native)
add_executable(app app.c)
target_link_libraries(app PRIVATE answer)
"""
MODEL = """#include <axle/axle.h>
#include "hundreds.h"
AXLE_MODEL(digits, b) {
  const int rest = 1000 * b.has_weight("layer_1") + 100 * hundreds;
  b.output("y", b.full<axle::i32>(rest + 10 * b.option<int>("tens", 0) + b.option<int>("ones", 0)));
}
"""
APP = """#include <stdio.h>
#include "answer.h"
int main(void) {
  AxleModel* model;
  AxleSession* session;
  int32_t y;
  if (answer_load(NULL, &model) || axle_session_create(model, NULL, &session) || answer_forward(session, &y)) return 1;
  printf("%d", y);
}
"""
FETCHING = """cmake_minimum_required(VERSION 4.4)
project(outside C CXX)
# None of these may reach Axle.
set(CMAKE_CXX_STANDARD 14)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_options(-ffast-math -fno-exceptions -Werror -Wconversion)
include(FetchContent)
FetchContent_Declare(axle GIT_REPOSITORY "${repository}" GIT_TAG main)
FetchContent_MakeAvailable(axle)
axle_add_model(answer SOURCES model.cc CONFIG config.json WEIGHTS "w [1]" SET tens=4)
add_executable(app app.c)
target_link_libraries(app PRIVATE answer)
"""
# A launcher that spares the test a second build of the compiler. It takes each object from the build folder that is its
# first argument, but for one that is really compiled.
REUSE = """built=$1
shift
for word; do [ "$previous" = -o ] && object=$word; previous=$word; done
case $object in
  *.gch) touch "$object" ;;
  */dlpack.cc.o) exec "$@" ;;
  *) cp "$built/$object" "$object" ;;
esac
"""
DEPLOYING = """cmake_minimum_required(VERSION 4.4)
project(deployed C)
find_package(axle 0.2 REQUIRED)
add_executable(app app.c answer.o)
target_link_libraries(app PRIVATE axle::runtime)
"""


class Project(Case):
    def setUp(self):
        super().setUp()
        self.write("model.cc", MODEL)
        self.write("app.c", APP)
        self.write("hundreds.h", "constexpr int hundreds = 0;")
        self.write("config.json", '{"ones": 2}')
        (self.folder / "w [1]").mkdir()
        self.write_safetensors("w [1]/w.safetensors", {"layer_10.w": ("F32", [], [0])})

    def configure(self, project, *arguments, status=0):
        self.write("CMakeLists.txt", project)
        return self.execute("cmake", "-Bbuild", *arguments, status=status)

    def build_and_run(self):
        """The models and sources that were compiled, and what the application prints."""
        log = self.execute("cmake", "--build", "build").stdout
        compiled = re.findall(r"(?:Compiling the model |Building C(?:XX)? object .*/)(\S+)$", log, re.MULTILINE)
        return set(compiled), self.execute("build/app").stdout


class Installed(Project):
    """These build with Make, and the others with Ninja."""

    def test_a_model_is_rebuilt_when_what_it_reads_changes_and_only_then(self):
        shutil.copy(COUNTER, self.folder)
        self.configure(PROJECT, "-GUnix Makefiles", f"-DCMAKE_PREFIX_PATH={self.install()}")
        self.assertEqual(self.build_and_run(), ({"answer", "counter", "app.c.o"}, "42"))
        self.write("w [1]/notes.txt", "")
        self.write("unread.h", "")
        self.configure(PROJECT)
        self.assertEqual(self.build_and_run(), (set(), "42"))
        self.write("app.c", APP.replace("%d", "%d."))
        self.assertEqual(self.build_and_run(), ({"app.c.o"}, "42."))
        self.write("hundreds.h", "constexpr int hundreds = 1;")
        self.assertEqual(self.build_and_run(), ({"answer"}, "142."))
        self.write("config.json", '{"ones": 3}')
        self.assertEqual(self.build_and_run(), ({"answer"}, "143."))
        self.write_safetensors("w [1]/w.safetensors", {"layer_1.w": ("F32", [], [0])})
        self.assertEqual(self.build_and_run(), ({"answer"}, "1143."))
        self.write("model.cc", MODEL.replace("1000 *", "2000 *"))
        self.configure(PROJECT.replace("tens=4", "tens=5"))
        self.assertEqual(self.build_and_run(), ({"answer"}, "2153."))
        self.assertEqual(self.build_and_run(), (set(), "2153."))

        errors = self.configure(PROJECT.replace("SOURCES", "SOURCE"), status=1).stderr
        self.assertIn("axle_add_model(answer): unknown arguments: SOURCE;model.cc", errors)

    def test_the_command_takes_no_library_from_the_current_folder(self):
        self.write("libm.so.6", "")
        self.assertIn("compile", self.axle("--help"))

    def test_the_runtime_alone_links_an_object(self):
        self.axle("compile", "model.cc", "--name=answer", "--weights=w [1]", "--set=ones=7", "--no-runtime", "--out=.")
        prefix = self.install("--component=runtime")
        self.assertFalse((prefix / "bin").exists())
        self.configure(DEPLOYING, f"-DCMAKE_PREFIX_PATH={prefix}")
        self.assertEqual(self.build_and_run(), ({"app.c.o"}, "7"))
        self.assertNotRegex(self.execute("ldd", "build/app").stdout, "LLVM|MLIR|absl")
        self.assertIn("needs the axle command", self.configure(PROJECT, status=1).stderr)


class Fetched(Project):
    def test_it_builds_whatever_the_flags_of_the_project(self):
        repository = self.folder / "axle"
        skipped = {".git", *(path.name for pattern in ["build*", ".*_cache"] for path in ROOT.glob(pattern))}
        shutil.copytree(ROOT, repository, ignore=lambda folder, _: skipped if folder == str(ROOT) else [])
        git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in [["init", "-b", "main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Axle"]]:
            self.execute(*git, *command)

        launcher = f"-DCMAKE_CXX_COMPILER_LAUNCHER=sh;{self.folder / self.write('reuse.sh', REUSE)};{BUILD}"
        self.configure(FETCHING, "-GNinja", f"-Drepository={repository.as_uri()}", launcher)
        commands = json.loads((self.folder / "build/_deps/axle-build/build/compile_commands.json").read_text())
        self.assertGreater(len(commands), 100)
        for entry in commands:
            self.assertRegex(entry["command"], r"-O2 .*-std=c\+\+23")
            self.assertNotRegex(entry["command"], "-ffast-math|-fno-exceptions|-fvisibility|-Wconversion")
        self.assertEqual(self.build_and_run()[1], "42")
        self.assertEqual(self.build_and_run(), (set(), "42"))
        self.write("model.cc", MODEL.replace("rest +", "rest + 500 +"))
        self.assertEqual(self.build_and_run(), ({"answer"}, "542"))


class Packages(Case):
    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "this is not Debian")
    def test_the_debs_hold_what_the_tarball_does_and_name_their_needs(self):
        self.execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        (compiler,), (runtime,) = self.folder.glob("axle_*.deb"), self.folder.glob("axle-runtime_*.deb")
        needs = set(re.findall(r"(?:^|, )([^ ,]+)", self.execute("dpkg-deb", "-f", compiler, "Depends").stdout))
        self.assertLessEqual({"axle-runtime", "libmlir-22"}, needs)
        self.assertEqual([name for name in needs if name.endswith("-dev")], [])
        fields = self.execute("dpkg-deb", "-f", runtime, "Depends", "Recommends").stdout
        self.assertRegex(fields, r"^\w+: libstdc\+\+6 \(>= (1[6-9]|[2-9]\d)\)\n$")
        # The machine that built them meets their needs. This changes nothing on it.
        self.execute("apt-get", "--simulate", "install", compiler, runtime)

        for package in [compiler, runtime]:
            self.execute("dpkg-deb", "--extract", package, "root")
        usr = self.folder / "root/usr"
        with tarfile.open(*self.folder.glob("axle-*.tar.gz")) as archive:
            packed = {member.name.split("/", 1)[1] for member in archive if member.isfile()}
        self.assertEqual(packed, {os.path.relpath(path, usr) for path in usr.rglob("*") if path.is_file()})
        self.write("two.cc", '#include <axle/axle.h>\nAXLE_MODEL(two, b) { b.output("y", b.full<axle::i32>(1) + 1); }')
        self.assertEqual(self.execute(usr / "bin/axle", "run", "two.cc").stdout, "y: i32[] = 2\n")


if __name__ == "__main__":
    unittest.main()
