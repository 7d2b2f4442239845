// Continues a text with GPT-2.
#include "apps/generation.h"
#include "gpt2.h"

namespace gpt2 = axle::models::gpt2;

int main(int argc, char** argv) {
  app::CommandLine command("Continues a text with GPT-2.");
  std::string prompt;
  command.add_option("prompt", prompt, "The start of the text");
  app::GenerationOptions options(command, 64);
  return command.run(argc, argv, [&] {
    const text::Tokenizer tokenizer(command.checkpoint);
    app::Generator generator(command.open<gpt2::Model, gpt2::Session>(), gpt2_program, gpt2::extents::key,
                             gpt2::extents::vocab, options);
    app::complete(generator, prompt, tokenizer, app::Settings(command.checkpoint));
  });
}
