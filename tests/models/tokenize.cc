// Reads a JSON list of texts, and prints the ids of each and, if asked, the text that those give back.
#include <iostream>

#include <nlohmann/json.hpp>

#include "text/tokenizer.h"

int main(int argc, char** argv) {
  const text::Tokenizer tokenizer(argv[1]);
  nlohmann::json results = nlohmann::json::array();
  for (const nlohmann::json& text : nlohmann::json::parse(std::cin)) {
    const text::Ids ids = tokenizer.encode(text.get<std::string>());
    results.push_back(argc > 2 ? nlohmann::json(tokenizer.decode(ids)) : nlohmann::json(ids));
  }
  std::cout << results.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}
