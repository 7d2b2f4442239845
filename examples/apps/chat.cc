// Answers messages with a Llama-style model. A conversation stays in the cache, so each turn reads only what is new.
#include "apps/generation.h"
#include "llama.h"
#include "text/files.h"

namespace llama = axle::models::llama;

int main(int argc, char** argv) {
  app::CommandLine command("Chats with a Llama-style model.");
  std::string message;
  std::string system = "You are a helpful assistant.";
  bool raw = false;
  const CLI::Option* given = command.add_option("message", message, "Without it, each line of the input is one");
  command.add_option("--system", system, "The instructions that open the conversation");
  command.add_flag("--raw", raw, "Continue the message as plain text");
  app::GenerationOptions options(command, 256);

  return command.run(argc, argv, [&] {
    const text::Tokenizer tokenizer(command.checkpoint);
    const app::Settings settings(command.checkpoint);
    if (!raw && settings.chat_template.find("<|im_start|>") == std::string::npos) {
      throw std::runtime_error(command.checkpoint + " has no chat template of the ChatML form; use --raw");
    }
    app::Generator generator(command.open<llama::Model, llama::Session>(), llama_program, llama::extents::key,
                             llama::extents::vocab, options);
    if (raw) return app::complete(generator, message, tokenizer, settings);

    std::string opening = "<|im_start|>system\n" + system;
    const auto answer = [&] {
      generator.read(tokenizer.encode_bare(std::exchange(opening, "") + "<|im_end|>\n<|im_start|>user\n" + message +
                                           "<|im_end|>\n<|im_start|>assistant\n"));
      generator.write(tokenizer, settings);
    };
    if (given->count() > 0) return answer();
    while (std::cerr << "> " && text::read_line(std::cin, message, "the message")) {
      if (!text::is_blank(message)) answer();
    }
    std::cerr << '\n';
  });
}
