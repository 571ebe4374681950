"""Why a job failed, is stuck, diverges or wastes its hardware, and what its policy makes of that."""
