"""HL7 version 2: reading ORU messages, acknowledging them, and receiving them over MLLP."""
