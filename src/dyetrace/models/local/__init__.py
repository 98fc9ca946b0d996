"""`local/HUB_ID_OR_FOLDER`: a small Llama-style chat model on CTranslate2, on the CPU."""
