; What was simplified in the meaning of Cast.
; `unsat` shows: wrap(x[i0]) = x[i0] and wrap(x[i0]) = x[i0]
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 n1)))
(declare-fun x1 (Int) Int)
(define-fun t1 () Int (x1 i1))
(assert (>= t1 (- 2147483648)))
(assert (<= t1 2147483647))
(assert (not (and (= (ite (and (<= (- 2147483648) t1) (<= t1 2147483647)) t1 (+ (- 2147483648) (mod (- t1 (- 2147483648)) 4294967296))) t1) (= (ite (and (<= (- 9223372036854775808) t1) (<= t1 9223372036854775807)) t1 (+ (- 9223372036854775808) (mod (- t1 (- 9223372036854775808)) 18446744073709551616))) t1))))
(check-sat)
