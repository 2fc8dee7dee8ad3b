#include "textflag.h"

// Go's assembler has no names for these. Each sets Vd.4S = Vn.4S op Vm.4S.
#define FADD4(m, n, d) WORD $(0x4E20D400 | (m)<<16 | (n)<<5 | (d))
#define FMUL4(m, n, d) WORD $(0x6E20DC00 | (m)<<16 | (n)<<5 | (d))
#define FDIV4(m, n, d) WORD $(0x6E20FC00 | (m)<<16 | (n)<<5 | (d))
#define FMAX4(m, n, d) WORD $(0x4E20F400 | (m)<<16 | (n)<<5 | (d))
#define FMIN4(m, n, d) WORD $(0x4EA0F400 | (m)<<16 | (n)<<5 | (d))

#define ZERO(s0, s1, s2, s3) \
	VMOVI $0, s0.B16; \
	VMOVI $0, s1.B16; \
	VMOVI $0, s2.B16; \
	VMOVI $0, s3.B16

// ROW adds the next element of a row of a, times the line of b in V0-V3, to the row's sums.
#define ROW(a, x, s0, s1, s2, s3) \
	VLD1R (a), [x.S4]; \
	ADD   R7, a; \
	VFMLA V0.S4, x.S4, s0.S4; \
	VFMLA V1.S4, x.S4, s1.S4; \
	VFMLA V2.S4, x.S4, s2.S4; \
	VFMLA V3.S4, x.S4, s3.S4

// func mulPanelNEON(c, a, b *float32, rows, depth, cRow, aRow, aCol, bRow int, add bool)
TEXT ·mulPanelNEON(SB), NOSPLIT, $0-73
	MOVD  c+0(FP), R0
	MOVD  a+8(FP), R1
	MOVD  b+16(FP), R2
	MOVD  rows+24(FP), R3
	MOVD  depth+32(FP), R4
	MOVD  cRow+40(FP), R5
	MOVD  aRow+48(FP), R6
	MOVD  aCol+56(FP), R7
	MOVD  bRow+64(FP), R8
	MOVBU add+72(FP), R9
	LSL   $2, R5
	LSL   $2, R6
	LSL   $2, R7
	LSL   $2, R8

four:
	CMP  $4, R3
	BLT  one
	ADD  R5, R0, R19
	ADD  R5, R19, R20
	ADD  R5, R20, R21
	ZERO(V16, V17, V18, V19)
	ZERO(V20, V21, V22, V23)
	ZERO(V24, V25, V26, V27)
	ZERO(V28, V29, V30, V31)
	CBZ  R9, fourStart
	VLD1 (R0), [V16.S4, V17.S4, V18.S4, V19.S4]
	VLD1 (R19), [V20.S4, V21.S4, V22.S4, V23.S4]
	VLD1 (R20), [V24.S4, V25.S4, V26.S4, V27.S4]
	VLD1 (R21), [V28.S4, V29.S4, V30.S4, V31.S4]

fourStart:
	MOVD R2, R10
	MOVD R4, R11
	MOVD R1, R12
	ADD  R6, R12, R13
	ADD  R6, R13, R14
	ADD  R6, R14, R15
	ADD  R6, R15, R1

fourLoop:
	VLD1 (R10), [V0.S4, V1.S4, V2.S4, V3.S4]
	ADD  R8, R10
	ROW(R12, V4, V16, V17, V18, V19)
	ROW(R13, V5, V20, V21, V22, V23)
	ROW(R14, V6, V24, V25, V26, V27)
	ROW(R15, V7, V28, V29, V30, V31)
	SUBS $1, R11
	BNE  fourLoop
	VST1 [V16.S4, V17.S4, V18.S4, V19.S4], (R0)
	VST1 [V20.S4, V21.S4, V22.S4, V23.S4], (R19)
	VST1 [V24.S4, V25.S4, V26.S4, V27.S4], (R20)
	VST1 [V28.S4, V29.S4, V30.S4, V31.S4], (R21)
	ADD  R5, R21, R0
	SUB  $4, R3
	B    four

one:
	CBZ  R3, done
	ZERO(V16, V17, V18, V19)
	CBZ  R9, oneStart
	VLD1 (R0), [V16.S4, V17.S4, V18.S4, V19.S4]

oneStart:
	MOVD R2, R10
	MOVD R4, R11
	MOVD R1, R12

oneLoop:
	VLD1 (R10), [V0.S4, V1.S4, V2.S4, V3.S4]
	ADD  R8, R10
	ROW(R12, V4, V16, V17, V18, V19)
	SUBS $1, R11
	BNE  oneLoop
	VST1 [V16.S4, V17.S4, V18.S4, V19.S4], (R0)
	ADD  R5, R0
	ADD  R6, R1
	SUB  $1, R3
	B    one

done:
	RET

#define CONSTANT(v) \
	VLD1 (R0), [v.S4]; \
	ADD  $32, R0

// HORNER sets next = constant + sum·V1.
#define HORNER(constant, sum, next) \
	VMOV  constant.B16, next.B16; \
	VFMLA V1.S4, sum.S4, next.S4

// func applyNEON(curve, values *float32, n int)
TEXT ·applyNEON(SB), NOSPLIT, $0-24
	MOVD curve+0(FP), R0
	MOVD values+8(FP), R1
	MOVD n+16(FP), R2
	CONSTANT(V16) // low
	CONSTANT(V17) // high
	CONSTANT(V18) // p2
	CONSTANT(V19) // p1
	CONSTANT(V20) // p0
	CONSTANT(V21) // q3
	CONSTANT(V22) // q2
	CONSTANT(V23) // q1
	CONSTANT(V24) // q0
	CONSTANT(V25) // offset

loop:
	VLD1   (R1), [V0.S4]
	FMAX4(16, 0, 0)
	FMIN4(17, 0, 0)
	FMUL4(0, 0, 1)
	FADD4(18, 1, 2)
	HORNER(V19, V2, V3)
	HORNER(V20, V3, V2)
	HORNER(V22, V21, V4)
	HORNER(V23, V4, V5)
	HORNER(V24, V5, V4)
	FMUL4(2, 0, 0)
	FDIV4(4, 0, 0)
	FADD4(25, 0, 0)
	VST1.P [V0.S4], 16(R1)
	SUBS   $4, R2
	BNE    loop
	RET
