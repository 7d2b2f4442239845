"""A project outside the tree that uses find_package(axle). It builds with Make, since this tree covers Ninja."""

import unittest

from harness import BUILD, Case

PROJECT = """cmake_minimum_required(VERSION 4.4)
project(outside C)
find_package(axle 0.1 REQUIRED)
axle_add_model(answer SOURCES model.cc TARGET cpu PRECISION f32 CONFIG config.json WEIGHTS w.safetensors SET tens=4)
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


class OutsideProject(Case):
    def configure(self, project, status=0):
        self.write("CMakeLists.txt", project)
        return self.execute("cmake", "-GUnix Makefiles", "-Bbuild", f"-DCMAKE_PREFIX_PATH={BUILD}", status=status)

    def build_and_run(self):
        log = self.execute("cmake", "--build", "build").stdout
        return "Compiling the model answer" in log, self.execute("build/app").stdout

    def test_the_model_is_rebuilt_when_what_it_reads_changes(self):
        self.write("model.cc", MODEL)
        self.write("app.c", APP)
        self.write("hundreds.h", "constexpr int hundreds = 0;")
        self.write("config.json", '{"ones": 2}')
        self.write_safetensors("w.safetensors", {"layer_10.w": ("F32", [], [0])})
        self.configure(PROJECT)
        self.assertEqual(self.build_and_run(), (True, "42"))
        self.assertEqual(self.build_and_run(), (False, "42"))
        self.write("hundreds.h", "constexpr int hundreds = 1;")
        self.assertEqual(self.build_and_run(), (True, "142"))
        self.write("config.json", '{"ones": 3}')
        self.assertEqual(self.build_and_run(), (True, "143"))
        self.assertEqual(self.build_and_run(), (False, "143"))
        self.write_safetensors("w.safetensors", {"layer_1.w": ("F32", [], [0])})
        self.assertEqual(self.build_and_run(), (True, "1143"))

        errors = self.configure(PROJECT.replace("SOURCES", "SOURCE"), status=1).stderr
        self.assertIn("axle_add_model(answer): unknown arguments: SOURCE;model.cc", errors)


if __name__ == "__main__":
    unittest.main()
