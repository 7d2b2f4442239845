// Draws losses against steps.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace app {

// Finite losses by step.
using Losses = std::map<std::int64_t, float>;

// An SVG picture. The title is any text.
std::string draw_loss_curve(const std::string& title, const Losses& training, const Losses& held_back);

}  // namespace app
