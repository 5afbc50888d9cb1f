"""Talk to a language model whose parties see neither side of the conversation.

python chat.py MODEL.onnx TOKENIZER.json
"""

import sys

import castor_mpc as castor
from tokenizers import Tokenizer

model, vocabulary = sys.argv[1:]
tokenizer = Tokenizer.from_file(vocabulary)
# ChatML, as SmolLM2 and Qwen write a conversation.
BEGIN, END = "<|im_start|>", "<|im_end|>"
sample = tokenizer.compile().encode(
    f"{BEGIN}system\nYou are a helpful assistant.{END}\n{BEGIN}user\nWhy is the sky blue?{END}\n"
    f"{BEGIN}assistant\nAir scatters blue light more than red, so 2 of 3 rays seem blue.{END}\n"
)

with castor.InferenceSession(model, calibrate=sample.ids) as session:
    history = f"{BEGIN}system\nYou are a helpful assistant.{END}\n"
    for question in sys.stdin:
        history += f"{BEGIN}user\n{question.strip()}{END}\n{BEGIN}assistant\n"
        for text in session.generate(history, tokenizer=tokenizer, max_tokens=48, stop=END):
            print(text, end="", flush=True)
            history += text
        history += f"{END}\n"
        print()
