// The safetensors format, with axis names in its metadata.
#include "runtime/files/safetensors.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <limits>
#include <memory>
#include <set>
#include <system_error>
#include <utility>

#include <axle/limits.h>

#include "runtime/buffer.h"
#include "runtime/error.h"
#include "runtime/files/json.h"

namespace axle::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char* metadata_key = "__metadata__";
constexpr const char* version_key = "axle.version";
constexpr const char* axes_key = "axle.axes";
constexpr const char* format_version = "1";
constexpr i64 length_bytes = 8;

void check_header_size(i64 bytes, const std::string& label) {
  if (bytes > limits::safetensors_header_bytes) {
    fail(AXLE_LIMIT_EXCEEDED, {label, " has ", bytes, " bytes, but the limit is ", limits::safetensors_header_bytes});
  }
}

std::string tensor_label(const std::string& name, const std::string& path) {
  if (std::ssize(name) > limits::name_bytes) {
    fail(AXLE_LIMIT_EXCEEDED, {"a tensor in '", path, "' has a name of ", name.size(),
                               " bytes, but the limit on names is ", limits::name_bytes});
  }
  return join({"tensor '", name, "' in '", path, "'"});
}

std::string read_header(const InputFile& file, const std::string& label) {
  i64 length = -1;
  if (file.size() >= length_bytes) file.read(0, length_bytes, &length);
  // The first bytes of any other file make a huge length, which is no reason to talk of limits.
  const bool opens_object = file.size() > length_bytes && file.read_text(length_bytes, 1) == "{";
  const bool fits = length >= 0 && length <= file.size() - length_bytes;
  if (length < 0 || (!fits && !opens_object)) {
    const bool pointer = file.read_text(0, std::min<i64>(file.size(), 64)).find("git-lfs") != std::string::npos;
    fail(AXLE_INVALID_FILE, {"'", file.path(), "' is not a safetensors file",
                             pointer ? ": it is a Git LFS pointer; run `git lfs pull`" : ""});
  }
  check_header_size(length, label);
  if (!fits) {
    fail(AXLE_INVALID_FILE,
         {label, " is cut short: it takes ", length, " bytes, but there are ", file.size() - length_bytes});
  }
  return file.read_text(length_bytes, length);
}

std::vector<i64> sizes_in(const Json& entry, const char* key, const std::string& label) {
  const Json& list = member(entry, key);
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item.get<std::uint64_t>() <= std::numeric_limits<i64>::max();
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_size)) {
    fail(AXLE_INVALID_FILE, {label, " needs '", key, "' as a list of non-negative integers"});
  }
  return list.get<std::vector<i64>>();
}

// Also sets `end` to where the tensor's data ends in the file.
StoredTensor read_entry(const std::string& name, const Json& entry, const std::shared_ptr<const InputFile>& file,
                        i64 data_start, i64& end) {
  StoredTensor tensor;
  tensor.label = tensor_label(name, file->path());
  tensor.file = file;
  const Json& type = member(entry, "dtype");
  if (!type.is_string()) fail(AXLE_INVALID_FILE, {tensor.label, " needs 'dtype' as a string"});
  tensor.type_name = type.get<std::string>();
  tensor.type = find_stored_type(&StoredType::safetensors_name, tensor.type_name);
  if (const auto dtype = tensor.dtype()) tensor.type_name = name_of(*dtype);
  tensor.shape.extents = sizes_in(entry, "shape", tensor.label);

  const std::vector<i64> offsets = sizes_in(entry, "data_offsets", tensor.label);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail(AXLE_INVALID_FILE, {tensor.label, " needs 'data_offsets' as a start and an end, in that order"});
  }
  if (tensor.type != nullptr) {
    const i64 bytes = checked_bytes(tensor.shape.extents, tensor.type->size, tensor.label);
    if (offsets[1] - offsets[0] != bytes) {
      fail(AXLE_INVALID_FILE, {tensor.label, " is ", tensor.type_name, " ", describe(tensor.shape), ", which takes ",
                               bytes, " bytes, but its offsets span ", offsets[1] - offsets[0]});
    }
  }
  if (offsets[1] > file->size() - data_start) {
    fail(AXLE_INVALID_FILE, {tensor.label, " is cut short: it ends at byte ", offsets[1],
                             " of the data, but there are ", file->size() - data_start});
  }
  tensor.offset = data_start + offsets[0];
  end = data_start + offsets[1];
  return tensor;
}

void check_axis_names(const Shape& shape, AxleStatusKind kind, const std::string& label) {
  if (shape.axes.size() != shape.extents.size() ||
      std::set(shape.axes.begin(), shape.axes.end()).size() != shape.axes.size()) {
    fail(kind, {label, " has rank ", shape.extents.size(), ", but not that many different axis names"});
  }
}

void read_axis_names(const Json& metadata, const std::string& path, StoredTensors& tensors) {
  const Json& version = member(metadata, version_key);
  if (version.is_null()) return;
  if (version != format_version) {
    fail(AXLE_UNSUPPORTED, {"'", path, "' has format version ", version.dump(), ", but this runtime reads version \"",
                            format_version, "\""});
  }
  const std::string label = join({"'", axes_key, "' in the metadata of '", path, "'"});
  const Json& text = member(metadata, axes_key);
  if (!text.is_string()) fail(AXLE_INVALID_FILE, {label, " is missing or not a string"});
  const Json recorded = parse_json_object(text.get<std::string>(), label);
  for (auto& [name, tensor] : tensors) {
    const Json& axes = member(recorded, name);
    if (axes.is_null()) continue;
    if (!axes.is_array() || !std::all_of(axes.begin(), axes.end(), [](const Json& axis) { return axis.is_string(); })) {
      fail(AXLE_INVALID_FILE, {label, " needs a list of strings for '", name, "'"});
    }
    tensor.shape.axes = axes.get<std::vector<std::string>>();
    check_axis_names(tensor.shape, AXLE_INVALID_FILE, tensor.label);
  }
}

StoredTensors open_file(const std::string& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string label = join({"the header of '", path, "'"});
  const std::string text = read_header(*file, label);
  const Json header = parse_json_object(text, label);

  StoredTensors tensors;
  std::multimap<i64, std::pair<i64, const std::string*>> spans;  // from start to end and name
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name == metadata_key) continue;
    i64 end = 0;
    const StoredTensor& tensor = tensors[name] = read_entry(name, entry, file, length_bytes + std::ssize(text), end);
    if (end > tensor.offset) spans.emplace(tensor.offset, std::pair(end, &name));
  }
  const auto overlap = std::ranges::adjacent_find(spans, [](auto& a, auto& b) { return a.second.first > b.first; });
  if (overlap != spans.end()) {
    fail(AXLE_INVALID_FILE,
         {tensors[*std::next(overlap)->second.second].label, " overlaps tensor '", *overlap->second.second, "'"});
  }
  read_axis_names(member(header, metadata_key), path, tensors);
  return tensors;
}

// By its text alone: the files of a hub cache are links that lead out of their folder.
bool stays_inside(const std::string& name) {
  const fs::path path(name);
  return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

StoredTensors open_index(const std::string& path) {
  const InputFile file(path);
  const std::string label = join({"the index '", path, "'"});
  check_header_size(file.size(), label);
  const Json index = parse_json_object(file.read_text(0, file.size()), label);
  const Json& weight_map = member(index, "weight_map");
  if (!weight_map.is_object()) fail(AXLE_INVALID_FILE, {label, " needs 'weight_map' as an object"});

  std::map<std::string, StoredTensors> shards;
  StoredTensors tensors;
  for (const auto& [name, place] : weight_map.get_ref<const Json::object_t&>()) {
    if (!place.is_string() || !stays_inside(place.get<std::string>())) {
      fail(AXLE_INVALID_FILE,
           {label, " puts tensor '", name, "' in ", place.dump(), ", which is not a file inside its folder"});
    }
    const std::string shard_path = fs::path(path).parent_path() / fs::path(place.get<std::string>()).lexically_normal();
    const auto [shard, is_new] = shards.try_emplace(shard_path);
    if (is_new) shard->second = open_file(shard_path);
    if (!tensors.insert(shard->second.extract(name)).inserted) {
      fail(AXLE_INVALID_FILE, {label, " puts tensor '", name, "' in '", shard_path, "', which does not have it"});
    }
  }
  return tensors;
}

// The index or else the file that has the hub's usual name, or else the only one.
std::string choose_in_folder(const std::string& folder) {
  std::error_code error;
  std::set<std::string> names;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.insert(entry->path().filename());
  }
  if (error) fail(AXLE_IO_ERROR, {"cannot list '", folder, "': ", error.message()});
  const std::array<std::string, 2> endings = {".safetensors.index.json", ".safetensors"};
  for (const std::string& ending : endings) {
    if (names.contains("model" + ending)) return fs::path(folder) / ("model" + ending);
  }
  for (const std::string& ending : endings) {
    std::vector<std::string> found;
    std::ranges::copy_if(names, std::back_inserter(found),
                         [&](const std::string& name) { return name.ends_with(ending) && !name.starts_with('.'); });
    if (found.size() == 1) return fs::path(folder) / found[0];
    if (found.size() > 1) {
      fail(AXLE_INVALID_FILE, {"folder '", folder, "' has both '", found[0], "' and '", found[1],
                               "'; name the file to read, or add model.safetensors.index.json"});
    }
  }
  fail(AXLE_INVALID_FILE, {"folder '", folder, "' has no .safetensors file and no .safetensors.index.json"});
}

}  // namespace

StoredTensors open_safetensors(const std::string& path) {
  std::error_code ignored;  // opening the path reports it
  const std::string file = fs::is_directory(path, ignored) ? choose_in_folder(path) : path;
  return file.ends_with(".json") ? open_index(file) : open_file(file);
}

void save_safetensors(const std::string& path, const std::vector<TensorToSave>& tensors) {
  Json header = Json::object();
  Json axes = Json::object();
  std::vector<std::span<const std::byte>> parts(2);  // the length and the header come first
  i64 offset = 0;
  // The widest elements go first, so that every tensor is aligned for readers that map the file.
  for (const i64 element_size : {8, 4, 2, 1}) {
    for (const auto& [name, dtype, shape, data] : tensors) {
      if (size_of(dtype) != element_size) continue;
      const std::string label = tensor_label(name, path);
      if (name == metadata_key) fail(AXLE_INVALID_ARGUMENT, {label, " has a name that safetensors reserves"});
      check_data_size(shape.extents, dtype, std::ssize(data), label);
      if (!shape.axes.empty()) {
        check_axis_names(shape, AXLE_INVALID_ARGUMENT, label);
        axes[name] = shape.axes;
      }
      Json& entry = header[name];
      entry["dtype"] = stored_types[static_cast<std::size_t>(dtype)].safetensors_name;
      entry["shape"] = shape.extents;
      entry["data_offsets"] = std::vector<i64>{offset, offset + std::ssize(data)};
      offset += std::ssize(data);
      parts.push_back(data);
    }
  }
  std::string text;
  try {
    Json& metadata = header[metadata_key];
    metadata["format"] = "pt";  // transformers refuses metadata without it
    metadata[version_key] = format_version;
    metadata[axes_key] = axes.dump();
    text = header.dump();
  } catch (const Json::type_error&) {
    fail(AXLE_INVALID_ARGUMENT, {"cannot write '", path, "': a tensor or axis name is not UTF-8"});
  }
  const i64 length = round_up(std::ssize(text), length_bytes);
  check_header_size(length, join({"the header of '", path, "'"}));
  text.resize(length, ' ');
  parts[0] = std::as_bytes(std::span(&length, 1));
  parts[1] = std::as_bytes(std::span(text));
  replace_file(path, parts);
}

}  // namespace axle::runtime
