// Turns a model's names, which are all C identifiers, into ones that generated C and C++ can declare.
#pragma once

#include <initializer_list>
#include <set>
#include <string>

namespace axle::command {

// The names of one scope.
class Identifiers {
 public:
  Identifiers(std::initializer_list<std::string> taken = {}) : taken_(taken) {}

  // Appends underscores to a keyword, a macro of the C library, or a name that is taken.
  std::string claim(std::string name);

 private:
  std::set<std::string> taken_;
};

}  // namespace axle::command
