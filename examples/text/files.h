// Reads what users give the applications. Each function throws an error that names the file.
#pragma once

#include <filesystem>
#include <istream>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace text {

// Throws unless `text`, which errors call `name`, is UTF-8.
void require_utf8(std::string_view text, const std::string& name);

// The next line of UTF-8 text, without its byte order mark and its LF, CRLF or CR. False at the end of the input.
bool read_line(std::istream& in, std::string& line, const std::string& name);

// The path "-" is the standard input.
std::vector<std::string> read_lines(const std::filesystem::path& path);

nlohmann::json read_json(const std::filesystem::path& path);

bool is_blank(std::string_view line);

}  // namespace text
