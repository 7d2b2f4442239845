#include "text/files.h"

#include <utf8proc.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include <nlohmann/json.hpp>

namespace text {
namespace {

std::ifstream open(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  // A folder opens, and fails only when it is read.
  file.peek();
  if (file.fail()) throw std::runtime_error("cannot read " + path.string() + ": " + std::strerror(errno));
  return file;
}

std::vector<std::string> all_lines(std::istream& in, const std::string& name) {
  std::vector<std::string> lines;
  for (std::string line; read_line(in, line, name + ", line " + std::to_string(lines.size() + 1));) {
    lines.push_back(line);
  }
  return lines;
}

}  // namespace

void require_utf8(std::string_view text, const std::string& name) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  if (utf8proc_decompose(bytes, std::ssize(text), nullptr, 0, UTF8PROC_STABLE) < 0) {
    throw std::runtime_error(name + " is not UTF-8 text; save it in that encoding");
  }
}

bool read_line(std::istream& in, std::string& line, const std::string& name) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (in.peek() == EOF) return false;
  line.clear();
  char c = 0;
  while (in.get(c) && c != '\n' && c != '\r') line += c;
  if (c == '\r' && in.peek() == '\n') in.ignore();
  if (line.starts_with(byte_order_mark)) line.erase(0, byte_order_mark.size());
  require_utf8(line, name);
  return true;
}

std::vector<std::string> read_lines(const std::filesystem::path& path) {
  if (path == "-") return all_lines(std::cin, "the standard input");
  std::ifstream file = open(path);
  return all_lines(file, path);
}

nlohmann::json read_json(const std::filesystem::path& path) {
  try {
    return nlohmann::json::parse(open(path));
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

bool is_blank(std::string_view line) { return line.find_first_not_of(" \t") == std::string_view::npos; }

}  // namespace text
