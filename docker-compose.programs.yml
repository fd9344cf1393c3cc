# Takes whole programs. It goes on top of either other file:
#   docker compose -f docker-compose.yml -f docker-compose.programs.yml up
services:
  gpumem:
    build:
      context: .
      target: programs
    image: gpumem:programs
    environment:
      GPUMEM_ALLOW_PROGRAMS: "true"
      TMPDIR: /scratch
    # Programs are loaded from their scratch folders, and a tmpfs is noexec unless it says otherwise.
    tmpfs: ["/scratch:exec,size=4g,mode=1777"]
    pids_limit: 4096
