FROM python:3.14-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/regfit
WORKDIR /source
# The libraries first: this layer survives a change to the code.
COPY requirements.txt .
RUN /opt/regfit/bin/pip install --quiet --requirement requirements.txt
COPY . .
RUN /opt/regfit/bin/pip install --quiet --no-deps .

FROM python:3.14-slim
RUN useradd --create-home --uid 10001 regfit && install -d -o regfit -m 700 /var/lib/regfit
COPY --from=build /opt/regfit /opt/regfit
ENV PATH=/opt/regfit/bin:$PATH PYTHONUNBUFFERED=1 REGFIT_HOST=0.0.0.0
USER 10001
WORKDIR /home/regfit
# Builds matplotlib's font cache, which the first plot would otherwise wait for.
RUN python -c "import matplotlib.font_manager"
EXPOSE 8000
ENTRYPOINT ["regfit"]
CMD ["serve"]
