"""Find the lines of a file that are nearest in meaning to a query that no party sees.

python search.py MODEL.onnx TOKENIZER.json DOCUMENTS.txt < QUERY
"""

import sys
from pathlib import Path

import castor_mpc as castor
import numpy as np
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

model, vocabulary, file = sys.argv[1:]
documents = Path(file).read_text(encoding="utf-8-sig").splitlines()
tokenizer = Tokenizer.from_file(vocabulary).compile()
# The parties see shapes, so every text gets one length.
LENGTH = 32


def embed(session: castor.Session, texts: list[str]) -> NDArray[np.float64]:
    encoded = tokenizer.encode_batch(
        texts, padding=Padding(length=LENGTH), truncation=Truncation(LENGTH)
    )
    ids = np.array([each.ids for each in encoded])
    mask = np.array([each.attention_mask for each in encoded])
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    states = session.run(None, {port.name: feed[port.name] for port in session.get_inputs()})[0]
    sums = (states * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


with castor.InferenceSession(model) as session:
    scores = embed(session, documents) @ embed(session, [input()])[0]

for best in np.argsort(-scores)[:3]:
    print(f"{scores[best]:5.2f}  {documents[best]}")
