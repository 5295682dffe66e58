"""What users hand in, checked at the door: tables, metadata, trees and taxa."""
