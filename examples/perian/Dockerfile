# Any image with torch 2.6 or later will do: transformers 5 switches an older torch off.
ARG BASE=docker.io/pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
FROM $BASE
RUN python -m pip install --no-cache-dir "transformers>=5,<6" "datasets>=4" "accelerate>=1.1" tensorboard
WORKDIR /app
COPY train.py .
CMD ["python", "train.py"]
