// Tensor files, and loading weights from them.
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <fstream>
#include <iostream>
#include <limits>
#include <numeric>
#include <random>
#include <sstream>

#include <axle/limits.h>
#include <axle/narrow_float.h>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/caps.h"
#include "tests/runtime/programs.h"

namespace axle::runtime::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  return bytes_of<i64>({std::ssize(header)}) + header + data;
}

std::string npy(const std::string& descr, const std::string& order, const std::string& shape, const std::string& data) {
  const std::string header = "{'descr': " + descr + ", 'fortran_order': " + order + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + bytes_of<std::int16_t>({1, static_cast<std::int16_t>(header.size())}) + header + data;
}

const std::vector<f32> counting = {0, 1, 2, 3, 4, 5, 6, 7, 8};

class FilesTest : public testing::Test {
 protected:
  // The message without the folder's path.
  std::string local(const auto& outcome) const {
    std::string message = text(outcome);
    for (std::size_t at = 0; (at = message.find(folder / "")) != std::string::npos;) {
      message.erase(at, (folder / "").size());
    }
    return message;
  }

  std::string reading(const std::string& contents) const {
    return local(read_safetensors(folder.write("w", contents)));
  }

  std::string saved(const std::string& name, const HostTensors& tensors) const {
    EXPECT_EQ(text(write_safetensors(folder / name, tensors)), "OK");
    return folder / name;
  }

  std::string loading(const HostTensors& tensors) const { return local(Model::load(program, saved("w", tensors))); }

  // Whether the model's table is `counting`.
  static void expect_counting(const Model& model) {
    Lookup data(1, 3);
    ASSERT_EQ(text(value_of(Session::create(model)).call_host(0, data.arguments())), "OK");
    EXPECT_EQ(data.rows, data.expected());
  }

  const AxleProgram& program = lookup_program(AXLE_CPU);
  TemporaryFolder folder;
};

TEST_F(FilesTest, KeepsScalarsEmptyTensorsAndAnyName) {
  const HostTensors original = {{"bytes", host_tensor<i8>({3}, {-1, 2, 3}, {"x"})},
                                {"empty", host_tensor<f32>({0, 4}, {})},
                                {"\"größe\"\n\\", host_tensor<f64>({}, {2.5})}};
  const HostTensors read = value_of(read_safetensors(saved("w", original)));
  ASSERT_EQ(read.size(), 3);
  for (const auto& [name, tensor] : original) {
    const HostTensor& back = read.at(name);
    EXPECT_EQ(std::tie(back.dtype, back.extents, back.axes, back.data),
              std::tie(tensor.dtype, tensor.extents, tensor.axes, tensor.data));
  }
}

TEST_F(FilesTest, LoadsBesideUnusedTensorsOfOtherTypesAtAnyAlignment) {
  const std::string path = folder.write("w", safetensors(R"({"__metadata__":null,
      "table":{"dtype":"F32","shape":[3,3],"data_offsets":[1,37]},
      "small":{"dtype":"F8_E4M3","shape":[1],"data_offsets":[0,1]}} )",
                                                         "x" + bytes_of(counting)));
  const Model model = value_of(Model::load(program, path));
  EXPECT_EQ(model.unused_weights(), std::vector<std::string>{"small"});
  EXPECT_THAT(value_of(list_safetensors(path)), ElementsAre("small", "table"));
  EXPECT_EQ(value_of(read_safetensors(path, {"table", "absent"})).size(), 1);
  EXPECT_EQ(local(read_safetensors(path)),
            "DTypeMismatch: tensor 'small' in 'w' has type F8_E4M3, which Axle cannot read");
  folder.write("w", "changed after loading");
  expect_counting(model);
}

TEST_F(FilesTest, ConvertsFloatWeightsAndAlignsThemByName) {
  const HostTensor transposed = host_tensor<f32>({3, 3}, {0, 3, 6, 1, 4, 7, 2, 5, 8}, {"next", "vocab"});
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
    expect_counting(value_of(Model::load(program, saved("w", {{"table", value_of(convert(transposed, dtype, "t"))}}))));
  }
}

TEST_F(FilesTest, ConvertsAWeightLargerThanItsStagingBuffer) {
  const AxleAxisInfo axis{"x", 100'001, -1};
  const AxleTensorInfo weight{"w", AXLE_F32, 1, &axis, nullptr, 0, AXLE_READ_ONLY, {}, 0};
  Script script(AXLE_CPU);
  script.program.weights = &weight;
  script.program.weight_count = 1;
  std::vector<f64> values(axis.size);
  std::iota(values.begin(), values.end(), 0.5);
  const Model model = value_of(Model::load(script.program, saved("in", {{"w", host_tensor({axis.size}, values)}})));
  ASSERT_EQ(text(value_of(Session::create(model)).save(folder / "out")), "OK");
  EXPECT_EQ(values_of<f32>(value_of(read_safetensors(folder / "out")).at("w")),
            std::vector<f32>(values.begin(), values.end()));
}

TEST_F(FilesTest, ThreadsShareTheSlabsOfLargeWeightsInEveryLayout) {
  const std::array<AxleAxisInfo, 2> axes = {{{"row", 1501, -1}, {"column", 1001, -1}}};
  std::vector<f32> values(axes[0].size * axes[1].size);
  std::iota(values.begin(), values.end(), 0.0F);
  const HostTensor matrix = host_tensor({axes[0].size, axes[1].size}, values);
  const std::array<AxleTensorInfo, 3> weights = {
      {{"plain", AXLE_F32, 2, axes.data(), nullptr, 0, AXLE_READ_ONLY, {}, 0},
       {"rows", AXLE_F32, 2, axes.data(), nullptr, 1, AXLE_READ_ONLY, {}, 0},
       {"columns", AXLE_F32, 2, axes.data(), nullptr, 2, AXLE_READ_ONLY, {}, 0}}};
  Script script(AXLE_CPU);
  script.program.weights = weights.data();
  script.program.weight_count = weights.size();
  const std::string path = saved("in", {{"rows", value_of(convert(matrix, DType::f64, ""))}, {"columns", matrix}});
  const AxleNamedTensor in_memory = {"plain", matrix.tensor()};
  AxleModelOptions options{};
  options.path = path.c_str();
  options.weights = &in_memory;
  options.weight_count = 1;
  options.threads = 3;
  const Model model = value_of(Model::load(script.program, options));
  ASSERT_EQ(text(value_of(Session::create(model)).save(folder / "out")), "OK");
  const HostTensors found = value_of(read_safetensors(folder / "out"));
  for (const AxleTensorInfo& weight : weights) EXPECT_TRUE(found.at(weight.name).data == matrix.data) << weight.name;
}

TEST_F(FilesTest, SavesParamsWithTheirAxes) {
  for (const AxleTarget target : {AXLE_CPU, AXLE_CUDA_EMULATED}) {
    ASSERT_EQ(text(value_of(Session::create(lookup_model(target))).save(folder / "w")), "OK");
    const HostTensors tensors = value_of(read_safetensors(folder / "w"));
    ASSERT_EQ(tensors.size(), 1);
    EXPECT_THAT(tensors.at("table").axes, ElementsAre("vocab", "next"));
    EXPECT_EQ(values_of<f32>(tensors.at("table")), counting);
  }
}

TEST_F(FilesTest, NamesWeightsThatDoNotFit) {
  EXPECT_EQ(text(Model::load(program)),
            "MissingWeight: param 'table' is f32 [vocab 3, next 3], but no weights were given");
  EXPECT_EQ(loading({{"model.table", host_tensor({3, 3}, counting)}}),
            "MissingWeight: param 'table' is f32 [vocab 3, next 3], but 'w' has no tensor of that name; there is "
            "'model.table'");
  EXPECT_EQ(loading({{"table", host_tensor({9}, counting)}}),
            "ShapeMismatch: tensor 'table' in 'w' is [9], but the param is [vocab 3, next 3]");
  EXPECT_EQ(loading({{"table", host_tensor({1, 9}, counting)}}),
            "ShapeMismatch: tensor 'table' in 'w' is [1, 9], but the param is [vocab 3, next 3]");
  EXPECT_EQ(loading({{"table", host_tensor({3, 3}, counting, {"vocab", "channel"})}}),
            "ShapeMismatch: tensor 'table' in 'w' is [vocab 3, channel 3], but the param is [vocab 3, next 3]");
  EXPECT_EQ(loading({{"table", host_tensor({3, 3}, std::vector<i8>(9))}}),
            "DTypeMismatch: tensor 'table' in 'w' is i8, but the param is f32");
  EXPECT_EQ(local(Model::load(program, folder / "absent")), "IoError: cannot open 'absent': No such file or directory");
}

TEST_F(FilesTest, PrefersWeightsInMemory) {
  const std::string path = saved("w", {{"table", host_tensor({3, 3}, std::vector<f32>(9))}});
  const HostTensor table = host_tensor({3, 3}, counting);
  const std::array<AxleNamedTensor, 2> given = {{{"table", table.tensor()}, {"table", table.tensor()}}};
  expect_counting(value_of(Model::load(program, {path.c_str(), given.data(), 1, 0, 0, nullptr, 0, 0})));
  EXPECT_EQ(text(Model::load(program, {nullptr, given.data(), 2, 0, 0, nullptr, 0, 0})),
            "InvalidArgument: weight 'table' is given twice");
}

TEST_F(FilesTest, FollowsAShardedIndexThroughLinks) {
  fs::create_directory(folder / "snapshot");
  fs::create_symlink(saved("blob", {{"table", host_tensor({3, 3}, counting)}}), folder / "snapshot/b.safetensors");
  saved("snapshot/a.safetensors", {{"table", host_tensor<f32>({}, {0})}, {"extra", host_tensor<f32>({}, {0})}});
  EXPECT_EQ(
      local(Model::load(program, folder / "snapshot")),
      "InvalidFile: folder 'snapshot' has both 'a.safetensors' and 'b.safetensors'; name the file to read, or add "
      "model.safetensors.index.json");
  const auto with_index = [&](const std::string& map) {
    folder.write("snapshot/model.safetensors.index.json", R"({"metadata":{},"weight_map":{)" + map + "}}");
    return Model::load(program, folder / "snapshot");
  };
  expect_counting(value_of(with_index(R"("extra":"a.safetensors","table":"b.safetensors")")));
  EXPECT_THAT(local(with_index(R"("table":"../blob")")),
              HasSubstr(R"(puts tensor 'table' in "../blob", which is not a file inside its folder)"));
  EXPECT_THAT(local(with_index(R"("table":")" + folder / "blob" + "\"")), HasSubstr("not a file inside its folder"));
  EXPECT_THAT(local(with_index(R"("extra":"b.safetensors")")),
              HasSubstr("puts tensor 'extra' in 'snapshot/b.safetensors', which does not have it"));
}

TEST_F(FilesTest, FindsTheOnlyFileOfAFolder) {
  EXPECT_THAT(local(Model::load(program, folder.path)), HasSubstr("has no .safetensors file"));
  saved("any.safetensors", {{"table", host_tensor({3, 3}, counting)}});
  expect_counting(value_of(Model::load(program, folder.path)));
}

TEST_F(FilesTest, NamesWhatIsWrongWithASafetensorsFile) {
  const std::string entry = R"({"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
  EXPECT_EQ(reading(safetensors(R"({"a":{"dtype":"F32","shape":[3],"data_offsets":[0,8]}})", "12345678")),
            "InvalidFile: tensor 'a' in 'w' is f32 [3], which takes 12 bytes, but its offsets span 8");
  EXPECT_EQ(reading(safetensors(R"({"a":)" + entry + "}", "12345")),
            "InvalidFile: tensor 'a' in 'w' is cut short: it ends at byte 8 of the data, but there are 5");
  EXPECT_EQ(reading(safetensors(R"({"a":)" + entry + R"(,"a":)" + entry + "}", "12345678")),
            "InvalidFile: the header of 'w' has the duplicate key 'a'");
  EXPECT_EQ(reading(safetensors(R"({"a":)" + entry + R"(,"b":)" + entry + "}", "12345678")),
            "InvalidFile: tensor 'b' in 'w' overlaps tensor 'a'");
  EXPECT_EQ(reading(safetensors(R"({"a":{"dtype":"F32","shape":[-1],"data_offsets":[0,0]}})")),
            "InvalidFile: tensor 'a' in 'w' needs 'shape' as a list of non-negative integers");
  EXPECT_EQ(reading(safetensors(R"({"__metadata__":{"axle.version":"2"}})")),
            R"(Unsupported: 'w' has format version "2", but this runtime reads version "1")");
  EXPECT_THAT(reading(safetensors(R"({"a":)")),
              HasSubstr("the header of 'w' is not valid JSON: parse error at line 1"));
  EXPECT_EQ(reading(safetensors("{}      ").substr(0, 11)),
            "InvalidFile: the header of 'w' is cut short: it takes 8 bytes, but there are 3");
  EXPECT_EQ(reading(""), "InvalidFile: 'w' is not a safetensors file");
  EXPECT_THAT(reading("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("it is a Git LFS pointer"));
}

TEST_F(FilesTest, NamesEachLimit) {
  const auto shaped = [&](const std::string& shape) {
    return reading(safetensors(R"({"a":{"dtype":"U8","data_offsets":[0,0],"shape":[)" + shape + "]}}"));
  };
  EXPECT_THAT(shaped("0,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1"), HasSubstr("has rank 17, but the limit on rank is 16"));
  EXPECT_THAT(shaped("2147483648"), HasSubstr("but the limit on extents is 2147483647"));
  EXPECT_THAT(shaped("2147483647,2147483647,2147483647"), HasSubstr("limit of 281474976710656 bytes for a tensor"));
  EXPECT_EQ(shaped("2147483647,2147483647,2147483647,0"), "OK");
  EXPECT_THAT(reading(safetensors("{\"" + std::string(1025, 'n') + "\":{}}")), HasSubstr("limit on names is 1024"));
  EXPECT_EQ(reading(safetensors(R"({"a":)" + std::string(100'000, '['))),
            "LimitExceeded: the header of 'w' nests deeper than the limit of 64 levels");
  EXPECT_EQ(reading(bytes_of<i64>({100'000'001}) + "{"),
            "LimitExceeded: the header of 'w' has 100000001 bytes, but the limit is 100000000");
}

TEST_F(FilesTest, TakesAHeaderAtEveryLimit) {
  constexpr int count = 100'000;
  std::string header =
      R"({"__metadata__":)" + std::string(limits::nesting - 1, '[') + std::string(limits::nesting - 1, ']');
  for (int i = 0; i < count; ++i) {
    header += ",\"" + (i == 0 ? std::string(limits::name_bytes, 'n') : std::to_string(i)) +
              R"(":{"dtype":"U8","data_offsets":[0,0],"shape":[0,2147483647,1,1,1,1,1,1,1,1,1,1,1,1,1,1]})";
  }
  header += '}';
  header.resize(limits::safetensors_header_bytes, ' ');
  const std::string path = folder.write("w", safetensors(header));
  run_capped(1, 60, [&] { EXPECT_EQ(value_of(read_safetensors(path)).size(), count); });
}

TEST_F(FilesTest, LeavesTheOldFileWholeWhenWritingFails) {
  const std::string path = saved("w", {{"table", host_tensor({3, 3}, counting)}});
  const auto write_past_a_size_limit = [&](sighandler_t on_limit) {
    const rlimit limit{1000, 1000};
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGXFSZ, on_limit);
    std::cerr << local(write_safetensors(path, {{"big", host_tensor({5000}, std::vector<u8>(5000))}}));
    std::_Exit(0);
  };
  EXPECT_EXIT(write_past_a_size_limit(SIG_IGN), testing::ExitedWithCode(0),
              "IoError: cannot write 'w': File too large");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path), {}), 1);
  EXPECT_EXIT(write_past_a_size_limit(SIG_DFL), testing::KilledBySignal(SIGXFSZ), "");
  expect_counting(value_of(Model::load(program, path)));
}

TEST_F(FilesTest, SavingKeepsLinksAndPermissions) {
  fs::permissions(saved("w", {}), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("w", folder / "latest");
  saved("latest", {{"table", host_tensor({3, 3}, counting)}});
  EXPECT_TRUE(fs::is_symlink(folder / "latest"));
  EXPECT_EQ(fs::status(folder / "w").permissions(), fs::perms::owner_read | fs::perms::owner_write);
  expect_counting(value_of(Model::load(program, folder / "w")));
}

TEST_F(FilesTest, RefusesToWriteWhatCannotBeReadBack) {
  const auto writing = [&](const std::string& name, const HostTensor& tensor) {
    return local(write_safetensors(folder / "w", {{name, tensor}}));
  };
  EXPECT_THAT(writing("a", host_tensor({2}, counting)), HasSubstr("36 bytes of data, but its type and extents take 8"));
  EXPECT_THAT(writing("a", host_tensor({3, 3}, counting, {"x", "x"})), HasSubstr("not that many different axis names"));
  EXPECT_THAT(writing("\xff", host_tensor({9}, counting)), HasSubstr("name is not UTF-8"));
  EXPECT_THAT(writing("__metadata__", host_tensor({9}, counting)), HasSubstr("a name that safetensors reserves"));
}

TEST_F(FilesTest, ReadsNpyInEveryOrder) {
  const auto read = [&](const std::string& contents) { return value_of(read_npy(folder.write("a.npy", contents))); };
  const HostTensor columns = read(npy("'<i4'", "True", "(2, 3)", bytes_of<i32>({1, 4, 2, 5, 3, 6})));
  EXPECT_THAT(columns.extents, ElementsAre(2, 3));
  EXPECT_THAT(values_of<i32>(columns), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(values_of<i64>(read(npy("'>i2'", "False", "(2,)", "\x01\x02\xff\xfe"))), ElementsAre(258, -2));
  EXPECT_THAT(values_of<i64>(read(npy("'<u2'", "False", "()", "\xff\xff"))), ElementsAre(65535));
  EXPECT_EQ(read(npy("'|b1'", "False", "(0, 7)", "")).dtype, DType::boolean);
}

TEST_F(FilesTest, NamesWhatIsWrongWithAnNpyFile) {
  const auto message = [&](const std::string& contents) { return local(read_npy(folder.write("a", contents))); };
  EXPECT_EQ(message(npy("'<f4'", "False", "(1000000000,)", "1234")),
            "InvalidFile: 'a' is cut short: <f4 [1000000000] takes 4000000000 bytes, but there are 4");
  EXPECT_EQ(message(npy("'|O'", "False", "()", "")), "DTypeMismatch: 'a' has type |O, which Axle cannot read");
  EXPECT_EQ(message(npy("'<f4'", "False", "(x)", "")), "InvalidFile: the header of 'a' has no valid 'shape'");
  EXPECT_EQ(message(npy("'<u8'", "False", "()", std::string(8, '\xff'))),
            "DTypeMismatch: 'a' holds 18446744073709551615 at element 0, which does not fit i64");
  EXPECT_THAT(message("PK\x03\x04 and so on"), HasSubstr("it is an archive"));
}

TEST_F(FilesTest, AnswersDamagedFilesWithAStatus) {
  std::ostringstream ours;
  ours << std::ifstream(saved("w", {{"table", host_tensor({3, 3}, counting, {"next", "vocab"})}})).rdbuf();
  const std::array<std::string, 2> originals = {ours.str(), npy("'>f4'", "True", "(3, 3)", bytes_of(counting))};
  const std::string alphabet = "019-,:[]{}()\"'\\ \xff";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run tries the same files.
  for (int round = 0; round < 400; ++round) {
    std::string contents = originals[round % 2];
    contents[random() % contents.size()] = alphabet[random() % alphabet.size()];
    if (round % 7 == 0) contents.resize(random() % contents.size());
    const std::string path = folder.write("damaged", contents);
    const Status status = round % 2 == 0 ? Model::load(program, path).status() : read_npy(path).status();
    EXPECT_THAT(status.kind(), testing::Not(testing::AnyOf(AXLE_INTERNAL_ERROR, AXLE_OUT_OF_MEMORY))) << contents;
  }
}

TEST(Convert, RoundsFloatsToNearestEven) {
  const HostTensor bits = host_tensor<i32>({3}, {0x3F808000, 0x3F818000, 0x7F800001});
  const auto narrowed = values_of<bf16>(value_of(convert({DType::f32, {3}, {}, bits.data}, DType::bf16, "x")));
  EXPECT_EQ(narrowed[0].bits, 0x3F80);
  EXPECT_EQ(narrowed[1].bits, 0x3F82);
  EXPECT_TRUE(std::isnan(widen(narrowed[2])));
}

TEST(Convert, KeepsIntegersExactOrRefuses) {
  const auto message = [](i64 value, DType dtype) {
    return text(convert(host_tensor<i64>({2}, {1, value}), dtype, "ids"));
  };
  EXPECT_THAT(values_of<i32>(value_of(convert(host_tensor<i64>({2}, {-100, 7}), DType::i32, "ids"))),
              ElementsAre(-100, 7));
  EXPECT_EQ(message(4294967297, DType::i32),
            "DTypeMismatch: 'ids' holds 4294967297 at element 1, which does not fit i32");
  EXPECT_EQ(message(0, DType::boolean), "OK");
  EXPECT_THAT(message(2, DType::boolean), HasSubstr("does not fit bool"));
  EXPECT_THAT(message(-1, DType::u8), HasSubstr("does not fit u8"));
  EXPECT_EQ(message(1 << 24, DType::f32), "OK");
  EXPECT_THAT(message((1 << 24) + 1, DType::f32), HasSubstr("does not fit f32"));
  EXPECT_THAT(message(std::numeric_limits<i64>::max(), DType::f64), HasSubstr("does not fit f64"));
  EXPECT_EQ(text(convert(host_tensor<f64>({}, {1}), DType::i32, "ids")),
            "DTypeMismatch: 'ids' is f64, but must be i32");
}

TEST(Convert, ConformsToAnArgument) {
  const AxleTensorInfo& ids = lookup_program(AXLE_CPU).functions[0].arguments[0];
  const HostTensor result = value_of(conform(host_tensor<i64>({3, 2}, {1, 4, 2, 5, 3, 6}, {"token", "batch"}), ids));
  EXPECT_THAT(result.extents, ElementsAre(2, 3));
  EXPECT_THAT(values_of<i32>(result), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_EQ(text(conform(host_tensor<i32>({1, 1}, {0}, {"batch", "time"}), ids)), "OK");
  EXPECT_EQ(text(conform(host_tensor<i32>({1, 1}, {0}, {"time", "batch"}), ids)),
            "ShapeMismatch: 'ids' is [time 1, batch 1], but the argument is [batch 8, token 64]");
}

}  // namespace
}  // namespace axle::runtime::test
