# Built from the checkout's root. The default target leaves Gazebo's 3 GB out; `--target gazebo` has it.
FROM ros:jazzy-ros-base AS base
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/capsule_nav

COPY package.xml src/capsule_nav/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv libegl-mesa0 libgl1-mesa-dri \
    && rosdep update --rosdistro jazzy \
    && rosdep install --yes --rosdistro jazzy --from-paths src --ignore-src \
    && rm -rf /var/lib/apt/lists/*

COPY . src/capsule_nav/
RUN python3 -m venv --system-site-packages venv \
    && venv/bin/pip install --no-cache-dir './src/capsule_nav[bench]' \
    && source /opt/ros/jazzy/setup.bash \
    && colcon build \
    && rm -rf build log \
    && install --directory --mode 1777 /cache /data

# Any user id can run it, so that run folders belong to whoever started the container.
ENV PATH=/opt/capsule_nav/venv/bin:$PATH HOME=/tmp XDG_CACHE_HOME=/cache
WORKDIR /data
ENTRYPOINT ["/opt/capsule_nav/src/capsule_nav/docker/entrypoint"]
CMD ["capsule-nav", "--help"]

FROM base AS gazebo
COPY --from=mambaorg/micromamba:2.0.5 /bin/micromamba /usr/local/bin/
RUN HOME=/root XDG_CACHE_HOME=/root/.cache micromamba create --yes --prefix /opt/capsule_nav/venv/gazebo \
        --file /opt/capsule_nav/src/capsule_nav/config/gazebo/environment.yaml \
    && HOME=/root XDG_CACHE_HOME=/root/.cache micromamba clean --yes --force-pkgs-dirs
USER ubuntu

FROM base
USER ubuntu
